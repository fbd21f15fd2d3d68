"""Holds the suite's results against the speeds that the project aims for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.peers import BARE_DALI, FLOOR, MAKE_TARGETS

Parts = dict[str, dict[str, Any]]  # one kind of the suite's parts, by config

_OVER_BASELINE = {
    **{"mask_rcnn": 9, "rtdetr": 5, "lsj_copy_paste": 5, "yolox": 3},
    **{"deit": 2, "vitpose": 2, "rtmpose": 2},
}


@dataclass(frozen=True)
class Bar:
    """A measured ratio, and the limit that it should reach or, with `at_most`, stay within."""

    measure: str
    config: str
    backend: str
    value: float
    limit: float
    at_most: bool = False

    @property
    def met(self) -> bool:
        return self.value <= self.limit if self.at_most else self.value >= self.limit


def of_kind(saved: dict[str, Any], kind: str) -> Parts:
    """Returns the parts of one kind that have results."""
    named = {tuple(name.split("/")): part for name, part in saved.items() if "error" not in part}
    return {config: part for (its_kind, config), part in named.items() if its_kind == kind}


def default_backend(part: dict[str, Any]) -> str:
    """Returns the back end that `auto` picks where the part was measured."""
    return next(name for name in ("dali-gpu", "native", "opencv") if name not in part["missing"])


def bars(saved: dict[str, Any]) -> Iterator[Bar]:
    """Yields each bar for which there are results."""
    for config, part in (of_kind(saved, "peers") | of_kind(saved, "configs")).items():
        if config in _OVER_BASELINE:
            ours, limit = default_backend(part), _OVER_BASELINE[config]
            yield Bar("Against the baseline", config, ours, part["results"][ours]["ratio"], limit)
    for config, part in of_kind(saved, "peers").items():
        yield from _against_others(config, part)
    for config, part in of_kind(saved, "latency").items():
        ours, slow = default_backend(part), part["latency"]
        measure = f"With {slow['latency_ms']:g} ms per read, against none"
        yield Bar(measure, config, ours, slow["results"][ours]["ratio"], 0.8)
    for config, part in of_kind(saved, "consumer").items():
        ours, measure = default_backend(part), "Step time, against preloaded batches"
        yield Bar(measure, config, ours, part["consumer"][ours]["ratio"], 1.03, at_most=True)
    for config, part in of_kind(saved, "host").items():
        dali = "dali-cpu" if "dali-gpu" in part["missing"] else "dali-gpu"
        measure = "The baseline's CPU time, against host-only time"
        yield Bar(measure, config, dali, 1 / part["host_only"]["ratio"], 150)


def _against_others(config: str, part: dict[str, Any]) -> Iterator[Bar]:
    rates = {name: figures["images_per_s"] for name, figures in part["results"].items()}
    ours, dali = default_backend(part), "dali-gpu" if part["device"] == "cuda" else "dali-cpu"
    results = part["results"]
    if ours == "native" and "opencv" in results:
        saving = results["opencv"]["cpu_ms_per_image"] / results[ours]["cpu_ms_per_image"]
        yield Bar("CPU time of `opencv`, against ours", config, ours, saving, 1.35)
    if rivals := [name for name in MAKE_TARGETS if name in rates]:
        fastest = max(rivals, key=rates.__getitem__)
        measure = "Against the fastest peer with targets"
        yield Bar(measure, config, ours, rates[ours] / rates[fastest], 1.5)
        share = results[ours]["peak_host_mib"] / _peak_at_our_prefetch(results[fastest])
        yield Bar("Peak memory, against that peer", config, ours, share, 1, at_most=True)
    if {dali, BARE_DALI} <= rates.keys():
        yield Bar("Against bare DALI", config, dali, rates[dali] / rates[BARE_DALI], 0.9)
    if config == "mask_rcnn" and FLOOR in rates:
        yield Bar("Against the floor", config, ours, rates[ours] / rates[FLOOR], 0.5)


def _peak_at_our_prefetch(peer: dict[str, Any]) -> float:
    """Returns a peer's peak memory with its first setting, which has our threads and prefetch."""
    return float(peer["tried"][0]["peak_host_mib"])
