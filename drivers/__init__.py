"""Cameras, lenses, event formats and the simulated rig."""
