"""Turns an opening into a picture."""
