"""Whole jobs, as the command line and the recipes run them."""
