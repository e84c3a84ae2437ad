"""Event cameras, as sources of EVT3 bytes."""
