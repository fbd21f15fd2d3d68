"""The build's hook: compiles the optional extension, or notes why it could not."""

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_PACKAGE = "pet_loader/_cpu/native"


class NativeHook(BuildHookInterface):
    """Puts the extension into a wheel or, for an editable install, into the checkout."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sources = Path(self.root, _PACKAGE)
        build = runpy.run_path(str(sources / "build.py"))["build"]
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            build(sources)
            return
        files = build(Path(self._scratch.name))
        build_data["force_include"] |= {str(file): f"{_PACKAGE}/{file.name}" for file in files}
        if any(file.suffix == ".so" for file in files):
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
