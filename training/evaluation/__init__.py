"""Scoring a policy, describing a replay buffer, and exporting either."""
