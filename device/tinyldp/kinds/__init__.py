"""One module for each kind of metric. Its `encode` turns a value into an `Input`."""
