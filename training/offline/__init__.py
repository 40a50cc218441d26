"""What a run measures in its logs: how much their actions vary, and what a policy would earn."""
