"""Data sets from takes."""
