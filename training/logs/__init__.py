"""What a run writes as it goes: TensorBoard curves, the episode table and the console."""
