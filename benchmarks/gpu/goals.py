"""The goals of the GPU path, and which of them a check has met."""

from typing import Any

GOALS_ARE_FOR = "one H100 with 16 cores"
LEAST_RATES = {"mask_rcnn": 3000, "pose_heatmap": 8000, "imagenet": 8000}
LEAST_OVER_PET = {"mask_rcnn": 8}
LEAST_OF_BARE_DALI = 0.9
SYNC_TEST = "test_the_consumer_never_synchronises"


def goals(steps: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns each goal with its verdict. Only figures of `dali-gpu` count."""
    found = []
    for config, least in LEAST_RATES.items():
        results = steps.get(f"goal/{config}", {}).get("results", {})
        ours, bare = results.get("dali-gpu", {}), results.get("bare-dali")
        found.append(_goal(f"{config}: images/s", ours.get("images_per_s"), least))
        if config in LEAST_OVER_PET:
            ratio = ours.get("ratio")
            found.append(_goal(f"{config}: against Pet-style", ratio, LEAST_OVER_PET[config]))
        share = ours["images_per_s"] / bare["images_per_s"] if ours and bare else None
        found.append(_goal(f"{config}: against bare DALI", share, LEAST_OF_BARE_DALI))
    streams = steps.get("streams", {})
    outcomes = dict.fromkeys(streams.get("passed", ()), "passed")
    outcomes |= {name: tag for name, (tag, _) in streams.get("not_passed", {}).items()}
    of_sync_test = [outcome for name, outcome in outcomes.items() if SYNC_TEST in name]
    has_run = of_sync_test and "skipped" not in of_sync_test
    share = of_sync_test.count("passed") / len(of_sync_test) if has_run else None
    return [*found, _goal("the training thread never synchronises: tests passed", share, 1)]


def _goal(name: str, measured: float | None, least: float) -> dict[str, Any]:
    verdict = "not measured"
    if measured is not None:
        verdict = "met" if measured >= least else "missed"
    return {"goal": name, "least": least, "measured": measured, "verdict": verdict}
