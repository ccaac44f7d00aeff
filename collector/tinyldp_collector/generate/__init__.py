"""Turns a plan into what a device build needs: one module for each target."""
