"""Trains the compact model, or fine-tunes the released one, on the simulator."""
