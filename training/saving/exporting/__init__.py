"""Policies for other runtimes: `export=NAME.onnx`."""
