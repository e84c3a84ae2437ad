"""The built-in method: a recursive filter of the scene along its optical flow."""
