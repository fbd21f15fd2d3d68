"""Compares loaders on one config. Both `throughput.py` and `suite.py` call this."""

import copy
import math
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from operator import itemgetter
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

from torch import distributed

from benchmarks import peers
from benchmarks.harness.apart import run_apart
from benchmarks.harness.consumer import time_steps
from benchmarks.harness.host_cost import time_host
from benchmarks.harness.latency import slow_environment
from benchmarks.harness.measure import BASELINE, Contender, Trial, time_loader
from benchmarks.peers.workload import workload_type
from benchmarks.reports import report
from benchmarks.systems import PET, read_config, system
from pet_loader.engine._placement import choose_backend, find_device, find_shard, why_unavailable

T = TypeVar("T")

BACKENDS = "dali-gpu", "native", "opencv", "dali-cpu"

_THREADS_PER_CORE = 8  # with latency; most of them only wait
_GPU_CHANGES = (
    *(("HW_DECODER_LOAD", load) for load in (0.3, 0.9)),
    *(("DALI_QUEUE_DEPTH", depth) for depth in (2, 4)),
)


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
    sweep: bool = False
    time_limit: float = math.inf


class Comparison:
    """A config with its data ready, and the loaders that can run it here.

    Attributes:
        setup: What will be measured, on what, and what is missing, ready for JSON.
    """

    def __init__(self, request: Request, scratch: Path):
        self._deadline = time.monotonic() + request.time_limit
        self._request = request
        self._scratch = scratch
        self._device = find_device(None)
        _, self._world_size = find_shard(None, None)
        machine = report.machine(self._device)
        cores_per_rank = max(machine["cores"] // int(os.getenv("LOCAL_WORLD_SIZE", "1")), 1)
        self._threads = request.threads or cores_per_rank
        self._system, self._raw = read_config(request.config, request.overrides)
        if self._system != PET and (request.peers or request.host_only or request.sweep):
            raise ValueError("--peers, --host-only and --sweep are for Pet's configs.")
        self._cfg, origin, samples, batch_size = self._prepare(self._threads)
        if request.host_only and (problem := why_unavailable("dali-cpu", self._device)):
            raise RuntimeError(f"--host-only times DALI's calls, but {problem}")
        if request.peers:
            workload_type(self._cfg)  # raises if the peers cannot do this config's work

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
        if request.sweep:
            return whole | {"results": {}, "sweep": self._sweep()}
        if request.host_only:
            return whole | self._host_only()
        names = [*self._backends, *self._peers, *([BASELINE] if request.baseline else [])]
        contenders = {name: self._entries(name) for name in names}
        if request.latency_ms:
            whole |= self._race_with_latency(contenders)
        elif len(contenders) > len(self._backends) or not request.consumer:
            whole["failed"] = failed = dict[str, str]()
            whole["results"] = self._race(contenders, failed if self._world_size == 1 else None)
        if request.consumer:
            timing = request.seconds, request.repeats
            whole["consumer"] = {
                name: _apart(name, time_steps, contenders[name][0], *timing)
                for name in self._backends
            }
        return {"results": {}, **whole}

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
        self, contenders: dict[str, list[Contender]], failed: dict[str, str] | None = None
    ) -> dict[str, Any]:
        """Times the loaders in turns. In the first, a peer finds its best setting.

        With `failed`, a loader that cannot run is noted there, and the others go on.
        """
        began, trials, chosen, tuning = time.monotonic(), {}, {}, {}
        for label, entries in contenders.items():
            try:
                outcomes = [self._time(entry) for entry in entries]
            except RuntimeError as error:
                if failed is None:
                    raise
                failed[label] = str(error)
                continue
            figures = [report.figures([report.total(ranks)]) for ranks in outcomes]
            best = figures.index(max(figures, key=itemgetter("images_per_s")))
            chosen[label], trials[label] = entries[best], [outcomes[best]]
            if settings := [asdict(entry.settings) for entry in entries if entry.settings]:
                tried = [
                    setting | figure for setting, figure in zip(settings, figures, strict=True)
                ]
                tuning[label] = {"settings": settings[best], "tried": tried}
        turn_s = (time.monotonic() - began) * len(contenders) / sum(map(len, contenders.values()))
        for _ in range(self._request.repeats - 1):
            if not self._has_time(turn_s):
                break
            for label, entry in chosen.items():
                trials[label].append(self._time(entry))
        results = report.summarize(trials)
        return {name: result | tuning.get(name, {}) for name, result in results.items()}

    def _race_with_latency(self, contenders: dict[str, list[Contender]]) -> dict[str, Any]:
        request = self._request
        threads = request.latency_threads or _THREADS_PER_CORE * self._threads
        environment = slow_environment(request.latency_ms, self._scratch)
        slowed = {"cfg": self._prepare(threads)[0], "start_env": environment}
        more = {f"slow {name}": [replace(contenders[name][0], **slowed)] for name in self._backends}
        results = self._race(contenders | more)
        slow = {name: results.pop(f"slow {name}") for name in self._backends}
        for name, result in slow.items():
            if not result["delayed_reads_per_image"]:
                raise RuntimeError(f"No read of {name} was delayed, so its figure would mislead.")
            result["ratio"] = result["images_per_s"] / results[name]["images_per_s"]
        latency = {"latency_ms": request.latency_ms, "threads": threads, "results": slow}
        return {"results": results, "latency": latency}

    def _host_only(self) -> dict[str, Any]:
        began, times = time.monotonic(), list[float]()
        while True:
            host_ms, launches = _apart("host-only", time_host, self._cfg, self._request.seconds)
            times.append(host_ms)
            mean_s = (time.monotonic() - began) / len(times)
            # Another repeat must leave as much time again, for the baseline.
            if len(times) >= self._request.repeats or not self._has_time(2 * mean_s):
                break
        results = self._race({BASELINE: self._entries(BASELINE)})
        host_ms, cpu_ms = median(times), results[BASELINE]["cpu_ms_per_image"]
        host = {"host_ms": host_ms, "baseline_ms": cpu_ms, "ratio": host_ms / cpu_ms}
        return {"results": results, "host_only": host | {"launches_per_batch": launches}}

    def _sweep(self) -> list[dict[str, Any]]:
        """Times the first back end as configured, and then with one key changed at a time."""
        backend, began, points = self._backends[0], time.monotonic(), list[dict[str, Any]]()
        fewer = sorted({self._threads // 2, self._threads // 4} - {0}, reverse=True)
        changes: list[tuple[str, Any]] = [("LOADER_THREADS", self._threads)]
        changes += _GPU_CHANGES if backend == "dali-gpu" else ()
        changes += [("LOADER_THREADS", threads) for threads in fewer]
        for key, value in changes:
            if points and not self._has_time((time.monotonic() - began) / len(points)):
                break
            cfg = copy.deepcopy(self._cfg)
            cfg.DATA[key] = value
            point = {
                "backend": backend,
                "change": f"DATA.{key} {value}" if points else "as configured",
                "threads": cfg.DATA.LOADER_THREADS,
                "hw_decoder_load": cfg.DATA.HW_DECODER_LOAD,
            }
            try:
                trials = self._time(Contender(PET, cfg, backend, cfg.DATA.LOADER_THREADS))
            except RuntimeError as error:
                if self._world_size > 1:
                    raise
                points.append(point | {"failed": str(error)})
            else:
                points.append(point | report.figures([report.total(trials)]))
        return points

    def _time(self, entry: Contender) -> list[Trial]:
        """Returns each rank's trial."""
        options: dict[str, Any] = {"start_env": entry.start_env}
        if self._world_size > 1:
            options["barrier"] = distributed.barrier
        return self._gather(
            _apart(entry.name, time_loader, entry, self._request.seconds, **options)
        )

    def _has_time(self, needed_s: float) -> bool:
        return all(self._gather(time.monotonic() + needed_s < self._deadline))

    def _gather(self, value: T) -> list[T]:
        """Returns each rank's value."""
        ranks = [value] * self._world_size
        if self._world_size > 1:
            distributed.all_gather_object(ranks, value)
        return ranks


def _apart(name: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return run_apart(function, *arguments, **options)
    except RuntimeError as error:
        raise RuntimeError(f"The {name} run gave no result: {error}.") from None
