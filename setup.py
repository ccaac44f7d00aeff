"""Compiles the C kernel into the package. The rest is in pyproject.toml."""

from setuptools import setup

setup(cffi_modules=["native/build_extension.py:builder"])
