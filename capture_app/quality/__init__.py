"""Judges recordings and results."""
