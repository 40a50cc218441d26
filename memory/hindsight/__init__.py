"""Hindsight replay: steps are replayed as if the goal had been one that was really reached."""
