"""What is forgotten."""
