"""The device side of pet-loader: plans in, tensors out.

This package is internal, and imports nothing from `pet_loader`. Only `graph`, `runner` and
`private_api` import DALI; CuPy is imported when the kernels are compiled.
"""
