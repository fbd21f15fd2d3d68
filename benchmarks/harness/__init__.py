"""Prepares data, runs loaders and measures them."""
