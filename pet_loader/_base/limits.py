"""Limits on input, far above real use. The environment variable of a limit's name changes it."""

import os
from dataclasses import dataclass

from pet_loader.errors import ConfigError


@dataclass(frozen=True)
class Limit:
    """The most of something that is read."""

    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.getenv(self.variable, "").strip()
        if not text:
            return self.default
        if not (text.isascii() and text.replace("_", "").isdecimal()):
            message = f"{self.variable} must be a whole number, got {text!r}."
            raise ConfigError(message, record=self.variable)
        return int(text.replace("_", ""))

    def refusal(self, found: int | None = None) -> str:
        """Returns the end of a sentence that begins with the file or record past the limit."""
        return f"{self.problem(found)}."

    def problem(self, found: int | None = None) -> str:
        """Returns the `refusal` without its full stop."""
        amount = f"over {self.value:,}" if found is None else f"{found:,}"
        return (
            f"has {amount} {self.unit}, and the limit is {self.value:,}. If that is intended, "
            f"raise it with the environment variable {self.variable}"
        )


ANNOTATION_BYTES = Limit("PET_MAX_ANNOTATION_BYTES", 16 * 2**30, "bytes")
FILE_BYTES = Limit("PET_MAX_FILE_BYTES", 2**30, "bytes")  # of a member, or of a reply
COPIES_BYTES = Limit("PET_LOADER_COPIES_BYTES", 0, "bytes")  # of the local copies of remote files
NESTING = Limit("PET_MAX_NESTING", 64, "levels of nesting")
YAML_NODES = Limit("PET_MAX_YAML_NODES", 1_000_000, "values once its aliases are expanded")
IMAGE_PIXELS = Limit("PET_MAX_IMAGE_PIXELS", 100_000_000, "pixels")
OBJECTS_PER_IMAGE = Limit("PET_MAX_OBJECTS_PER_IMAGE", 100_000, "objects")
POLYGON_VERTICES = Limit("PET_MAX_POLYGON_VERTICES", 1_000_000, "vertices in one polygon")
POLYGON_LENGTH = Limit("PET_MAX_POLYGON_LENGTH", 10_000_000, "pixels of outline")

ON_DATA = (
    ANNOTATION_BYTES,
    NESTING,
    IMAGE_PIXELS,
    OBJECTS_PER_IMAGE,
    POLYGON_VERTICES,
    POLYGON_LENGTH,
)
