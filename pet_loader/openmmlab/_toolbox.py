"""What a toolbox built on this dialect, such as `generative`, may use besides the public names."""

from pet_loader.openmmlab._arguments import (
    checked,
    names,
    ratio,
    require_local,
    warn_of_absent,
    warn_of_setting,
    warn_once,
)
from pet_loader.openmmlab._collate import Collate
from pet_loader.openmmlab._dataset import joined, picked
from pet_loader.openmmlab._element import DataElement
from pet_loader.openmmlab._files import file_content
from pet_loader.openmmlab._hooks import ChecksHooks
from pet_loader.openmmlab._planner import PackingStep, Planner, refuse_overrides
from pet_loader.openmmlab._registry import NotBuiltIn
from pet_loader.openmmlab._scope import installed_scope, toolbox_class
from pet_loader.openmmlab._transform import Results, Step, flattened, needed

__all__ = [
    "ChecksHooks",
    "Collate",
    "DataElement",
    "NotBuiltIn",
    "PackingStep",
    "Planner",
    "Results",
    "Step",
    "checked",
    "file_content",
    "flattened",
    "installed_scope",
    "joined",
    "names",
    "needed",
    "picked",
    "ratio",
    "refuse_overrides",
    "require_local",
    "toolbox_class",
    "warn_of_absent",
    "warn_of_setting",
    "warn_once",
]
