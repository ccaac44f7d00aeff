"""Picks the module that speaks to this interpreter's files, locks and timers."""

import sys

MICROPYTHON = sys.implementation.name == "micropython"

_SMALL_HEAP_BYTES = 112 * 1024
_BYTES_BETWEEN_COLLECTIONS = 2048

if MICROPYTHON:
    import gc

    # Left alone, MicroPython collects only when full, and by then code that stays is scattered
    # among garbage: a small heap runs out with a quarter of it free.
    if gc.mem_free() < _SMALL_HEAP_BYTES and hasattr(gc, "threshold") and gc.threshold() < 0:
        gc.threshold(_BYTES_BETWEEN_COLLECTIONS)

    from tinyldp.board import system
else:
    from tinyldp.cpython import system

__all__ = ["MICROPYTHON", "system"]
