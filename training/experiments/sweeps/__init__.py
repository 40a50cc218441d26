"""Many runs from one command: `train.py -m`."""
