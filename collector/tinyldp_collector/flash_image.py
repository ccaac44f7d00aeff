"""One unit's state as a flash image, made by the same C code that the board will read it with."""

import os
from typing import Any

from tinyldp._native import ffi, lib
from tinyldp.errors import EntropyError, InputError
from tinyldp.plan import Plan
from tinyldp_collector.generate.c import BUDGET_FIELDS

_LARGEST_IMAGE = 1 << 26
_ERASED = b"\xff"


def build(
    plan: Plan,
    page_bytes: int = 4096,
    pages: int = 10,
    write_bytes: int = 4,
    recover: bool = False,
) -> bytes:
    """The whole ledger region, with a fresh seed and secret. Give each unit its own.

    A recovery image starts with its first period spent, from the lifetime budget too.
    """
    sizes = (page_bytes, pages, write_bytes)
    status = lib.TINYLDP_BAD_ARGUMENT
    if all(0 < size <= _LARGEST_IMAGE for size in (*sizes, page_bytes * pages)):
        image = bytearray(_ERASED * page_bytes * pages)
        status = _provision(plan, image, sizes, recover)
    if status == lib.TINYLDP_BAD_ARGUMENT:
        raise InputError(
            f"cannot use {pages} pages of {page_bytes} bytes, written {write_bytes} at a time: "
            f"the ledger needs 2 or more pages, of a power of two from "
            f"{lib.TINYLDP_MIN_PAGE_BYTES} bytes, {_LARGEST_IMAGE >> 20} MiB at most in all, "
            "and writes of 4, 8 or 16 bytes"
        )
    if status != lib.TINYLDP_OK:
        raise EntropyError("the operating system's source of randomness failed")
    return bytes(image)


def _provision(plan: Plan, image: bytearray, sizes: tuple[int, int, int], recover: bool) -> int:
    page_bytes = sizes[0]

    def read(_: object, offset: int) -> int:
        return int.from_bytes(image[offset : offset + 4], "little")

    def write(_: object, offset: int, words: Any, count: int) -> bool:
        image[offset : offset + count] = ffi.buffer(words, count)
        return True

    def erase(_: object, offset: int) -> bool:
        image[offset : offset + page_bytes] = _ERASED * page_bytes
        return True

    def entropy(_: object, target: Any, count: int) -> bool:
        try:
            ffi.memmove(target, os.urandom(count), count)
        except (OSError, NotImplementedError):
            return False
        return True

    platform = ffi.new("tinyldp_platform *")
    callbacks = []  # C does not keep them alive.
    for owner, name, function in (
        (platform.flash, "read", read),
        (platform.flash, "write", write),
        (platform.flash, "erase", erase),
        (platform, "entropy", entropy),
        (platform, "clock", lambda _: 0),  # Only the board's first reading starts a period.
    ):
        callbacks.append(ffi.callback(ffi.typeof(getattr(owner, name)), function))
        setattr(owner, name, callbacks[-1])
    platform.flash.page_bytes, platform.flash.pages, platform.flash.write_bytes = sizes

    budget = {name: getattr(plan.budget, name) for name in BUDGET_FIELDS}
    settings = ffi.new("tinyldp_plan *", {"period_seconds": plan.period, "budget": budget})
    start = lib.tinyldp_recover if recover else lib.tinyldp_provision
    status: int = start(ffi.new("tinyldp_device *"), platform, settings)
    return status
