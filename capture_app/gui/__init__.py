"""The Qt window. It only draws snapshots and sends requests, so nothing in it waits."""
