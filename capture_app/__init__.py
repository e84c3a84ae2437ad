"""AE2VID Capture: capture, live preview and reconstruction for aperture-modulated event cameras."""

import os

__version__ = "0.3.0"

# ONNX Runtime reads it as it is imported. Otherwise it stores an id for this computer, and reports to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
