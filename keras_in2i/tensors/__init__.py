"""Layers, losses and other mathematics on tensors. NaN marks no-data throughout."""
