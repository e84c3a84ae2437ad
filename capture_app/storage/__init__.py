"""Finds, reads and writes files: takes, calibrations, settings, sources and the app's output."""
