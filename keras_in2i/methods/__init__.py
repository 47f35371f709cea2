"""Training objectives, and the one training step they share."""
