"""AE2VID Capture: capture, live preview and reconstruction for aperture-modulated event cameras."""

__version__ = "0.2.0"
