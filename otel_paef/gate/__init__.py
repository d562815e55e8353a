"""The regression gate: did a candidate build do worse than its baseline, and where?"""
