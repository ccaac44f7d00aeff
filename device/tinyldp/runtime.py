"""Picks the module that speaks to this interpreter's files, locks and timers."""

import sys

MICROPYTHON = sys.implementation.name == "micropython"

if MICROPYTHON:
    from tinyldp.board import system
else:
    from tinyldp.cpython import system

__all__ = ["MICROPYTHON", "system"]
