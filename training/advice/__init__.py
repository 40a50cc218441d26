"""The notes and warnings that a run gives its user."""
