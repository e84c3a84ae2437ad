"""The built-in and the released networks, with their import and their export to ONNX."""
