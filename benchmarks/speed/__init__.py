"""Every speed target at 1280×720, beside the peers."""
