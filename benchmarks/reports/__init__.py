"""Turns measurements into tables, charts and verdicts."""
