"""The annotation types that the heads of a Pet model need, as its `infer_cfg` derives them."""

from pet_loader.config._lookup import is_on, switches_on

# A task is on if `<task>_ON` is, or any switch in the block `<task>`, such as DET.RPN_ON.
_GLOBAL_TASKS = {
    "MODEL.GLOBAL_HEAD.CLS": ("MODEL.HAS_CLS",),
    "MODEL.GLOBAL_HEAD.DET": ("MODEL.HAS_BOX",),
    "MODEL.GLOBAL_HEAD.INSSEG": ("MODEL.HAS_BOX", "MODEL.HAS_MASK"),
    "MODEL.GLOBAL_HEAD.SEMSEG": ("MODEL.HAS_SEMSEG",),
    "MODEL.GLOBAL_HEAD.PANOSEG": ("MODEL.HAS_PANOSEG",),
}
_ROI_HEADS = {
    "MODEL.ROI_HEAD.FASTER_ON": "MODEL.HAS_BOX",
    "MODEL.ROI_HEAD.CASCADE_ON": "MODEL.HAS_BOX",
    "MODEL.ROI_HEAD.GRID_ON": "MODEL.HAS_BOX",
    "MODEL.ROI_HEAD.MASK_ON": "MODEL.HAS_MASK",
    "MODEL.ROI_HEAD.KEYPOINT_ON": "MODEL.HAS_KEYPOINTS",
    "MODEL.ROI_HEAD.PARSING_ON": "MODEL.HAS_PARSING",
    "MODEL.ROI_HEAD.UV_ON": "MODEL.HAS_UV",
}
SWITCHES = (*(f"{task}_ON" for task in _GLOBAL_TASKS), *_ROI_HEADS, "MODEL.INSTANCE_ON")


def needed_flags(cfg: object) -> set[str]:
    """Returns the MODEL.HAS_* keys that the heads switch on."""
    flags = {flag for switch, flag in _ROI_HEADS.items() if is_on(cfg, switch)}
    for task, needs in _GLOBAL_TASKS.items():
        if is_on(cfg, f"{task}_ON") or switches_on(cfg, task):
            flags.update(needs)
    return flags


def implied_dataset_type(cfg: object) -> str:
    """Returns the DATA.DATASET_TYPE of a config that names none."""
    if is_on(cfg, "MODEL.INSTANCE_ON"):
        return "coco_instance_dataset"
    return "image_folder_dataset" if needed_flags(cfg) == {"MODEL.HAS_CLS"} else "coco_dataset"


def unknown_heads(cfg: object) -> list[str]:
    """Returns the heads that are on, and whose targets are not known."""
    switches = [*switches_on(cfg, "MODEL.GLOBAL_HEAD"), *switches_on(cfg, "MODEL.ROI_HEAD")]
    return [switch for switch in switches if switch not in SWITCHES]
