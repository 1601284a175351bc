"""The Python API for checks."""
