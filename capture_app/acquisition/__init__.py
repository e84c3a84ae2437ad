"""Camera, schedule and recorder. Runs in a process of its own, without Qt or ONNX Runtime."""
