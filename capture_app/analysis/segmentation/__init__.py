"""Finds the iris's openings and closings in the events."""
