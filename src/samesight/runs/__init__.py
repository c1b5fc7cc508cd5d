"""The training loop, checkpoints, the results folder, progress and TensorBoard."""
