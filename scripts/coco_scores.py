"""Scores results with pycocotools, for the scripts beside this file."""

import contextlib
import io
from collections.abc import Iterable
from typing import Any

from pycocotools.cocoeval import COCOeval


def coco_scores(dataset: Any, results: Iterable[list[Any]], iou_type: str) -> list[float]:
    """Returns AP, AP50 and AP75 in percent, given what `to_coco_results` gave for each sample."""
    listed = [result for of_sample in results for result in of_sample]
    if not listed:  # pycocotools cannot load an empty list
        return [0.0] * 3
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(dataset.coco, dataset.coco.loadRes(listed), iou_type)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return (100 * evaluation.stats[:3]).tolist()
