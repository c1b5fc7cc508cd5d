"""Bytes to batches and back: messages, capabilities, side channels and `.demo` files."""
