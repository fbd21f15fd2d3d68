"""Runs a stream of pixel plans through DALI, and hands the batches to torch without a copy."""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from nvidia.dali import Pipeline

from dali_pipes import feed, graph
from dali_pipes.plan import PixelPlan
from dali_pipes.setup_errors import starting

HOST_DECODING = "The loader decoded a batch on the host"

_DEPTH = 2  # batches inside DALI: one is decoded while the other is finished


class Runner:
    """An iterator over the batches of `plans`, in order. Use it from one thread, and close it.

    DALI loses a whole batch to one bad file and does not say which. So a batch that fails, or
    whose files have other sizes than planned, is run again from the bytes that `recode` gives.

    Args:
        plans: Plans of one structure.
        recode: Returns a plan's images in a format that DALI reads, or raises an error that names
            the bad file.
        max_rows: The largest number of source images in a plan.
        threads: The size of DALI's thread pool.
        device_id: The GPU, or None for the CPU operators.
    """

    def __init__(
        self,
        plans: Iterator[PixelPlan],
        *,
        recode: Callable[[PixelPlan], Sequence[bytes]],
        max_rows: int,
        threads: int,
        device_id: int | None,
    ) -> None:
        self._plans = plans
        self._recode = recode
        self._max_rows = max_rows
        self._threads = threads
        self._device_id = device_id
        self._waiting: deque[PixelPlan] = deque()
        self._fed: deque[PixelPlan] = deque()
        self._pipeline: Pipeline | None = None
        self._warned = False

    def __iter__(self) -> Iterator[torch.Tensor]:
        return self

    def __next__(self) -> torch.Tensor:
        # Plan outside `run()`, so that an error in planning is not taken for a bad file.
        while len(self._waiting) + len(self._fed) < _DEPTH:
            plan = next(self._plans, None)
            if plan is None:
                break
            self._waiting.append(plan)
        if not self._waiting and not self._fed:
            raise StopIteration
        plan = (self._fed or self._waiting)[0]
        if self._pipeline is None:
            self._pipeline = self._build(plan, feed.columns(plan), self._next_columns, _DEPTH)
        try:
            outputs = self._pipeline.run()
        except RuntimeError as error:
            self.close()  # DALI calls a pipeline invalid after any failure
            self._waiting.popleft()
            batch = self._run_recoded(plan)
            self._warn_once(plan, error)
            return batch
        self._fed.popleft()
        if plan.arrays is None:
            source_hw = np.array(outputs[1].as_array())[:, :2]
            if not np.array_equal(source_hw[:, ::-1], plan.source_wh):
                return self._run_recoded(plan)
        return _to_torch(outputs[0], plan)

    def close(self) -> None:
        """Ends DALI's threads. Batches that were handed out stay valid."""
        if self._pipeline is not None:
            self._pipeline._shutdown()
            self._pipeline = None
        self._waiting.extendleft(reversed(self._fed))
        self._fed.clear()

    def _warn_once(self, plan: PixelPlan, error: RuntimeError) -> None:
        if not self._warned:
            self._warned = True
            said = " ".join(str(error).split())[:600]
            warnings.warn(
                f"{HOST_DECODING}, which is slow, and will do so for others without saying. It had "
                f"the files {', '.join(plan.paths)}. DALI said: {said}",
                RuntimeWarning,
                stacklevel=2,
            )

    def _next_columns(self) -> list[feed.Column]:
        if not self._waiting:
            raise StopIteration
        self._fed.append(self._waiting.popleft())
        return list(feed.columns(self._fed[-1]).values())

    def _run_recoded(self, plan: PixelPlan) -> torch.Tensor:
        columns = feed.columns(plan, self._recode(plan) if plan.arrays is None else None)
        pipeline = self._build(plan, columns, lambda: list(columns.values()), 1, reads_files=False)
        try:
            return _to_torch(pipeline.run()[0], plan)
        except RuntimeError as error:
            raise RuntimeError(
                f"DALI failed on a batch whose files are all sound ({', '.join(plan.paths)}), so "
                f"the cause lies elsewhere, such as a lack of memory. It said: {error}"
            ) from error
        finally:
            pipeline._shutdown()

    def _build(
        self,
        plan: PixelPlan,
        columns: feed.Columns,
        source: Callable[[], Sequence[feed.Column]],
        depth: int,
        *,
        reads_files: bool = True,
    ) -> Pipeline:
        # Only the dynamic executor lets the caller keep its outputs.
        pipeline = Pipeline(
            batch_size=self._max_rows,
            num_threads=self._threads,
            device_id=self._device_id,
            prefetch_queue_depth=depth,
            exec_dynamic=True,
        )
        gpu = self._device_id is not None
        graph.define(pipeline, plan, columns, source, gpu=gpu, reads_files=reads_files)
        with starting("DALI"):
            pipeline.build()
        return pipeline


def _to_torch(images: Any, plan: PixelPlan) -> torch.Tensor:
    # `run()` without a stream returns finished batches, which are safe on any stream.
    batch = torch.from_dlpack(images.as_tensor())
    return batch.permute(0, 3, 1, 2) if plan.format.channels_last else batch
