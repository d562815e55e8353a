"""Accuracy on labelled traces, and the thresholds that fit them."""
