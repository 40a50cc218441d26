"""Making, wrapping and stepping environments, here or in subprocesses."""
