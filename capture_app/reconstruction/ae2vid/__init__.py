"""The released AE2VID networks."""
