"""The modules that need MicroPython. Each has a namesake in `tinyldp.cpython`."""
