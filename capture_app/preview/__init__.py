"""Everything behind the window that needs no Qt: it runs on worker threads and leaves snapshots."""
