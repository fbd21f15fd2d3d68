"""The `native` pixel executor: an optional C extension, with `opencv` for what it refuses."""
