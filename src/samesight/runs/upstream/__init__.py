"""Take over a results folder that Unity's own trainer, mlagents, wrote."""
