"""Experience in other tools' formats: Minari, .npz, .hdf5, CSV, Parquet and DataFrames."""
