"""Samesight beside mlagents 1.1.0: speed, memory, growth and learning curves. See README.md."""
