"""Loads the build of the extension that suits this CPU."""

from functools import cache
from importlib import import_module
from types import ModuleType

from pet_loader._cpu.native import build

REMEDY = (
    "It needs a C compiler and the headers of libjpeg-turbo and Python, as from `apt install gcc "
    "libjpeg-dev python3-dev`. Then install pet-loader again, with pip's --no-cache-dir "
    "--force-reinstall --no-deps."
)


@cache
def library() -> ModuleType:
    """Returns the extension. `why_missing` tells whether there is one."""
    portable = import_module(f"{__package__}.{build.PORTABLE}")
    return import_module(f"{__package__}.{build.AVX2}") if portable.has_avx2() else portable


@cache
def why_missing() -> str | None:
    """Returns why the extension cannot be used, and how to get it, or None."""
    failure = build.FOLDER / build.FAILURE_FILE
    if failure.exists():
        return f"it was not compiled, since {failure.read_text(encoding='utf-8')}. {REMEDY}"
    try:
        is_current = library().sources_hash() == build.sources_hash()
    except ModuleNotFoundError:
        return f"it has not been compiled in this copy of pet-loader. {REMEDY}"
    except ImportError as error:
        return f"it does not load ({error}). {REMEDY}"
    if not is_current:
        return f"its sources have changed since it was compiled. Run: python {build.__file__}"
    return None
