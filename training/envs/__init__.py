"""Making, wrapping, stepping and playing environments, here or in subprocesses."""
