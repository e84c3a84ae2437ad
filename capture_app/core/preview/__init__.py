"""The pipeline on a worker thread, which leaves snapshots for the window."""
