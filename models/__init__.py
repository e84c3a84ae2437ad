"""The PyTorch side: networks, training and ONNX export."""
