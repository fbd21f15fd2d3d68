"""Executes plans ahead of the training loop. Only `Loader` is public; builders make it."""

from pet_loader.engine._loader import Loader

__all__ = ["Loader"]
