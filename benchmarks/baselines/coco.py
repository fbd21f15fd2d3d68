"""How the baselines open a COCO file and find its images."""

import contextlib
import io
import os
from typing import Any

from pycocotools.coco import COCO


def load_coco(ann_file: str) -> COCO:
    """Returns pycocotools' index, without its progress messages."""
    with contextlib.redirect_stdout(io.StringIO()):
        return COCO(ann_file)


def image_path(root: str, image: dict[str, Any]) -> str:
    """Returns an image record's file. LVIS gives only a URL, which ends in the folder and name."""
    if "file_name" in image:
        return os.path.join(root, image["file_name"])
    return os.path.join(root, *image["coco_url"].split("/")[-2:])
