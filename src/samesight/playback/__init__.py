"""Episodes of an ONNX file in any environment: returns, recordings and video."""
