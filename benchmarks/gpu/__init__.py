"""The parts of `scripts/gpu_check`. They need only Python's own library, and `case_log` pytest."""
