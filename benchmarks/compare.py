"""Compares loaders on one config. Both `throughput.py` and `suite.py` call this."""

import copy
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from torch import distributed

from benchmarks import peers, report
from benchmarks.apart import run_apart
from benchmarks.consumer import time_steps
from benchmarks.host_cost import time_host
from benchmarks.latency import slow_environment
from benchmarks.measure import BASELINE, Contender, Trial, time_loader
from benchmarks.peers.workload import workload_type
from benchmarks.systems import PET, read_config, system
from pet_loader.engine._placement import choose_backend, find_device, find_shard, why_unavailable

BACKENDS = "dali-gpu", "opencv", "dali-cpu"

_THREADS_PER_CORE = 8  # with latency; most of them only wait


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to measure. The fields are the options of `throughput.py`."""

    config: Path
    overrides: Sequence[Any] = ()
    data_root: Path | None = None
    generate_missing: bool = False
    backends: Sequence[str] = ()
    peers: Sequence[str] = ()
    baseline: bool = True
    tune_peers: bool = True
    batch_size: int | None = None
    threads: int | None = None
    seconds: float = 3.0
    repeats: int = 3
    latency_ms: float = 0.0
    latency_threads: int | None = None
    consumer: bool = False
    host_only: bool = False


class Comparison:
    """A config with its data ready, and the loaders that can run it here.

    Attributes:
        setup: What will be measured, on what, and what is missing, ready for JSON.
    """

    def __init__(self, request: Request, scratch: Path):
        self._request, self._scratch, self._device = request, scratch, find_device(None)
        self._world_size, machine = find_shard(None, None)[1], report.machine(self._device)
        share = max(machine["cores"] // int(os.getenv("LOCAL_WORLD_SIZE", "1")), 1)
        self._threads = request.threads or share
        self._system, self._raw = read_config(request.config, request.overrides)
        if self._system != PET and (request.peers or request.host_only):
            raise ValueError("--peers and --host-only are for Pet's configs.")
        self._cfg, origin, samples, batch_size = self._prepare(self._threads)
        if request.peers:
            workload_type(self._cfg)

        missing = {b: problem for b in BACKENDS if (problem := why_unavailable(b, self._device))}
        wanted = request.backends or [name for name in BACKENDS if name not in missing]
        self._backends = list(dict.fromkeys(choose_backend(b, self._device) for b in wanted))
        missing |= {name: problem for name in request.peers if (problem := peers.why_missing(name))}
        self._peers = [name for name in request.peers if name not in missing]
        self.setup = {
            "config": request.config.name,
            "data": origin,
            "samples": samples,
            "batch_size": batch_size,
            "threads": self._threads,
            "world_size": self._world_size,
            "device": self._device.type,
            "machine": machine,
            "missing": missing,
        }

    def run(self) -> dict[str, Any]:
        """Returns the setup with the results. Under several ranks, all of them call this."""
        request, whole = self._request, dict(self.setup)
        names = [] if request.host_only else [*self._backends, *self._peers]
        names += [BASELINE] if request.baseline or request.host_only else []
        whole["results"] = results = self._race([self._entries(name) for name in names])
        if request.host_only:
            cpu_ms = results[BASELINE]["cpu_ms_per_image"]
            repeats = range(request.repeats)
            host_ms = median(
                _apart("host-only", time_host, self._cfg, request.seconds) for _ in repeats
            )
            whole["host_only"] = {
                "host_ms": host_ms,
                "baseline_ms": cpu_ms,
                "ratio": host_ms / cpu_ms,
            }
            return whole
        if request.latency_ms:
            whole["latency"] = self._with_latency(results)
        if request.consumer:
            timing = request.seconds, request.repeats
            whole["consumer"] = {
                name: _apart(name, time_steps, self._entries(name)[0], *timing)
                for name in self._backends
            }
        return whole

    def _prepare(self, threads: int) -> tuple[Any, str, int, int]:
        def prepare(data_root: Path | None) -> tuple[Any, str, int, int]:
            scratch = Path(tempfile.mkdtemp(dir=self._scratch))
            sizes: Any = {"batch_size": self._request.batch_size, "threads": threads}
            raw = copy.deepcopy(self._raw)
            return system(self._system).prepare(raw, data_root=data_root, scratch=scratch, **sizes)

        try:
            return prepare(self._request.data_root)
        except FileNotFoundError:
            if not (self._request.data_root and self._request.generate_missing):
                raise
        return prepare(None)

    def _entries(self, name: str) -> list[Contender]:
        """Returns the ways to run a loader: one, or a peer's candidate settings."""
        plain = Contender(self._system, self._cfg, name, self._threads)
        if name not in peers.PEERS:
            return [plain]
        options = peers.candidates(name, self._threads, self._device)
        options = options if self._request.tune_peers else options[:1]
        return [replace(plain, workers=option.workers, settings=option) for option in options]

    def _race(
        self, field: list[list[Contender]], start_env: dict[str, str] | None = None
    ) -> dict[str, Any]:
        """Times the loaders in turns. In the first, a peer finds its best setting."""
        trials: dict[str, list[list[Trial]]] = {}
        chosen, tried = [], {}
        for entries in field:
            outcomes = [(entry, self._time(entry, start_env)) for entry in entries]
            best, ranks = max(outcomes, key=lambda outcome: report.total(outcome[1]).images_per_s)
            chosen.append(best)
            trials[best.name] = [ranks]
            if best.settings is not None:
                tried[best.name] = {
                    "settings": asdict(best.settings),
                    "tried": [
                        asdict(entry.settings) | report.figures([report.total(own)])
                        for entry, own in outcomes
                        if entry.settings
                    ],
                }
        for _ in range(self._request.repeats - 1):
            for entry in chosen:
                trials[entry.name].append(self._time(entry, start_env))
        return {name: own | tried.get(name, {}) for name, own in report.summarize(trials).items()}

    def _time(self, entry: Contender, start_env: dict[str, str] | None) -> list[Trial]:
        """Returns each rank's trial."""
        options: dict[str, Any] = {"start_env": start_env}
        if self._world_size > 1:
            options["barrier"] = distributed.barrier
        trial = _apart(entry.name, time_loader, entry, self._request.seconds, **options)
        ranks = [trial] * self._world_size
        if self._world_size > 1:
            distributed.all_gather_object(ranks, trial)
        return ranks

    def _with_latency(self, without: dict[str, Any]) -> dict[str, Any]:
        threads = self._request.latency_threads or _THREADS_PER_CORE * self._threads
        environment = slow_environment(self._request.latency_ms, self._scratch)
        cfg = self._prepare(threads)[0]
        field = [[Contender(self._system, cfg, name, self._threads)] for name in self._backends]
        results = self._race(field, environment)
        for name, own in results.items():
            if not own["delayed_reads_per_image"]:
                raise RuntimeError(f"No read of {name} was delayed, so its figure would mislead.")
            own["ratio"] = own["images_per_s"] / without[name]["images_per_s"]
        return {"latency_ms": self._request.latency_ms, "threads": threads, "results": results}


def _apart(name: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return run_apart(function, *arguments, **options)
    except RuntimeError as error:
        raise RuntimeError(f"The {name} run gave no result: {error}.") from None
