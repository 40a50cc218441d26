"""The compiled kernels. They take raw addresses and check only indices, and trust `program`."""
