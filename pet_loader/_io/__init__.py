"""Reads and writes files: images, JSON, text, XML, YAML, pickles, listings and the cache."""
