"""The networks, built from a model specification."""
