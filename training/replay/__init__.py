"""A run's memories: banks, Dyna, diagnostics, and data loaded from elsewhere."""
