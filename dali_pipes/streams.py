"""All stream and event handling: a side stream for the producer, and the hand-over from it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def side_stream(device: torch.device, *, with_cupy: bool) -> Iterator[None]:
    """Makes `device` and a new stream current in this thread, for torch and perhaps CuPy.

    The stream has high priority, so that the small target kernels do not queue behind training.
    Does nothing for the CPU.
    """
    with ExitStack() as stack:
        if device.type == "cuda":
            # Not a context manager: leaving one returns to device 0 and can make a context there.
            torch.cuda.set_device(device)
            stream = torch.cuda.Stream(device, priority=-1)
            torch.cuda.set_stream(stream)
            if with_cupy:
                import cupy

                cupy.cuda.Device(device.index).use()
                stack.enter_context(cupy.cuda.Stream.from_external(stream))
        yield


def hand_over(device: torch.device, tensors: Sequence[torch.Tensor]) -> Callable[[], None]:
    """Marks the end of a batch's work on the current stream.

    Returns a function for the consumer's thread. It makes that thread's stream wait for the mark,
    without blocking the host, and stops torch from reusing the memory of `tensors` while that
    stream may read it. DALI's outputs need neither: they arrive finished, and DALI synchronises
    before it reuses them.
    """
    if device.type != "cuda":
        return lambda: None
    event = torch.cuda.current_stream(device).record_event()

    def receive() -> None:
        stream = torch.cuda.current_stream(device)
        stream.wait_event(event)
        for tensor in tensors:
            tensor.record_stream(stream)

    return receive
