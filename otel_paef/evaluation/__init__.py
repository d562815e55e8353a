"""From a graph of steps to scores, verdicts and a root cause."""
