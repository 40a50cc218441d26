"""What `evaluate.py` says about a policy, a sweep or a buffer."""
