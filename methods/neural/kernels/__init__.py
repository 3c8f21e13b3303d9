"""Compiled loops for the CPU, each of which does in one sweep what takes torch several.

They work on contiguous NumPy arrays, in which bfloat16 is uint16, and check no shapes. Importing numba is
slow, so callers import these modules when they need them.
"""
