"""Recordings that hold ordinary frames beside their events: DAVIS files and the field's data sets."""
