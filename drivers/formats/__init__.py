"""Prophesee's event formats: EVT3, EVT2 and DAT."""
