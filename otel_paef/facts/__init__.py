"""What is known about a run's steps: tool states, the sources of values, and what replies say."""
