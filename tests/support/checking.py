"""Runs `pet-loader check`, and reads its report."""

import json

from commands import command
from paths import ROOT

from pet_loader.cli._advice import ADVICE

SHARED = ROOT.parent / "shared/data"
SHORT = "SOLVER.SCHEDULER.TOTAL_EPOCHS", "null", "SOLVER.SCHEDULER.TOTAL_ITERS", 3


def check(*words):
    status, out, err = command("check", *words, "--json")
    report = json.loads(out)
    assert (status, err) == (int(report["errors"] > 0), "")
    assert all(problem["advice"] and problem["examples"] for problem in report["problems"])
    assert {problem["kind"] for problem in report["problems"]} <= ADVICE.keys() - {"other"}
    return report


def found(report):
    return {
        (problem["severity"], problem["kind"]): problem["count"] for problem in report["problems"]
    }


def examples(report, kind):
    return " ".join(
        e for problem in report["problems"] if problem["kind"] == kind for e in problem["examples"]
    )


def own_config(folder, config="mask_rcnn", types=("bbox", "mask", "keypoints")):
    """Returns the words that make a config train on the folder's ann.json."""
    entry = {
        "image_directory": str(folder),
        "annotation_file": str(folder / "ann.json"),
        "annotation_types": list(types),
    }
    names = "TRAIN.DATASETS", "[mine]", "TEST.DATASETS", "[]"
    return config, "DATA.CATALOG.mine", entry, *names, "TRAIN.BATCH_SIZE", 2, *SHORT
