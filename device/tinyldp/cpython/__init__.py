"""The modules that need CPython. A board has none of them."""
