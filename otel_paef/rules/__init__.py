"""Small functions from facts to findings. `api.py` says what one is, and `registry.py` lists ours."""
