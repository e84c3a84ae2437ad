"""Pilots: they watch the openings, and steer the schedule."""
