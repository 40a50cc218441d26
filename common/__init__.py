"""What all three layers use. It imports none of them, and this file nothing at all.

state          the protocol by which anything stateful is saved: `state()` and `restore(state)`
envelope       a state as JSON with its kind, the format's version and a checksum
state_folder   a state as a folder, with its arrays in `chunks`
state_file     a state as one safetensors file
disk           writes that survive a crash, and reads that report damage
spaces         Gymnasium's spaces as plain data
nested         Dict and Tuple observations: `map_parts` does something to each of their arrays
flat           batches of those as Gymnasium flattens them, and back
checks         of the numbers that callers pass
errors         the failures that get a short message
ram            how much RAM this process may use
compiled       how Numba is called, with its results on disk in `kernel_cache`
"""
