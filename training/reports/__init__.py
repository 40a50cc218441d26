"""What `evaluate.py` says about a sweep or a buffer."""
