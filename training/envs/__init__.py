"""Making, wrapping and stepping environments, here, in subprocesses or on a Ray cluster."""
