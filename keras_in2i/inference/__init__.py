"""Trained models: running, saving, loading and exporting them."""
