"""Executes programs on the host, with OpenCV and NumPy."""
