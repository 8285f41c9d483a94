"""Turns a training run into a bundle: ONNX, quantization and the gates."""
