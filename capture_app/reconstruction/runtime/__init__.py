"""ONNX Runtime, its providers, and the bundles that it runs."""
