"""The PyTorch side: networks, training and ONNX export."""

import capture_app  # noqa: F401  It must come before ONNX Runtime, whose telemetry it turns off.
