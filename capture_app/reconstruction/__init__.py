"""Turns keyframes and motion events into video."""
