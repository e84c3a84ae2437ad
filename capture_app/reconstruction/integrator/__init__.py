"""The bundles of release 0.1.0, whose network corrects the summed events."""
