"""Finished takes: verdicts, replay, the library and exports."""
