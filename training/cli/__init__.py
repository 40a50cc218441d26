"""The two commands: arguments, help and exit codes."""
