"""Experience storage and the maths of learning."""
