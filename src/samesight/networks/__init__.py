"""Encoders, actors, critics, and their export to ONNX."""
