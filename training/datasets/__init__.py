"""Experience in other tools' formats: Minari datasets, and .npz or .hdf5 tables."""
