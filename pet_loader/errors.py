"""The errors and the warning that bad input gives. Each names the file or key, and the cause."""

__all__ = ["AnnotationError", "ConfigError", "DataWarning", "ImageError"]


class ConfigError(ValueError):
    """A config file, key or override that cannot be used."""


class AnnotationError(ValueError):
    """An annotation or detection file that cannot be used."""


class ImageError(OSError):
    """An image file that is missing, undecodable, or of another size than its record says.

    Attributes:
        path: The file, if the error is about a single one.
    """

    path: str | None = None


class DataWarning(UserWarning):
    """Something doubtful in a dataset or config, with which loading goes on."""
