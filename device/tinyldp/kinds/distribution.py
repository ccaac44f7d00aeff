"""A reading, for the fleet's histogram and quantiles. It is encoded as a number is."""

from tinyldp.kinds.number import encode

__all__ = ["encode"]
