"""Measures a rig, and stores what was measured for each device."""
