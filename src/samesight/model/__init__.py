"""An ONNX policy file: Unity's contract, running it and repairing it."""
