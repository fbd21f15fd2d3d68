"""Benchmarks of pet-loader against the loader that it replaces."""
