"""The replay buffers of a run: banks, Dyna, hindsight and diagnostics."""
