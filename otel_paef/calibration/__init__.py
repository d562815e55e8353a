"""The work of `calibrate` and `learn`: labelled traces, the accuracy on them, and thresholds that fit."""
