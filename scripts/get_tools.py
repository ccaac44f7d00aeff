"""Installs Mosquitto and MicroPython from conda-forge into a directory, without root."""

import asyncio
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve

PACKAGES = ["mosquitto >=2", "micropython >=1.25"]


async def install_tools(prefix: Path) -> None:
    records = await solve(["conda-forge"], PACKAGES, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_tools(Path(sys.argv[1]).resolve()))
