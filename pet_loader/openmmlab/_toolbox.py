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
from pet_loader.openmmlab._dataset import joined, metainfo_value, picked
from pet_loader.openmmlab._element import DataElement, in_toolbox_classes
from pet_loader.openmmlab._files import file_content
from pet_loader.openmmlab._hooks import ChecksHooks
from pet_loader.openmmlab._planner import (
    PackingStep,
    Planner,
    PlansItself,
    all_steps,
    name_of,
    refuse_overrides,
)
from pet_loader.openmmlab._registry import CODECS, NotBuiltIn
from pet_loader.openmmlab._scope import installed_scope, toolbox_class
from pet_loader.openmmlab._transform import Results, Step, flattened, needed
from pet_loader.openmmlab._wrappers import leaves_of, parts_of

__all__ = [
    "CODECS",
    "ChecksHooks",
    "Collate",
    "DataElement",
    "NotBuiltIn",
    "PackingStep",
    "Planner",
    "PlansItself",
    "Results",
    "Step",
    "all_steps",
    "checked",
    "file_content",
    "flattened",
    "in_toolbox_classes",
    "installed_scope",
    "joined",
    "leaves_of",
    "metainfo_value",
    "name_of",
    "names",
    "needed",
    "parts_of",
    "picked",
    "ratio",
    "refuse_overrides",
    "require_local",
    "toolbox_class",
    "warn_of_absent",
    "warn_of_setting",
    "warn_once",
]
