"""What a DataLoader's state must agree with."""

from typing import Any


def facts_of(loader: Any) -> dict[str, Any]:
    """Returns what decides the batches' indices. Transforms may change, as many schedules do."""
    dataset, samplers = loader.dataset, loader._epochs.samplers()
    sizes = (getattr(sampler, "batch_size", None) for sampler in [*samplers, loader])
    return {
        "kind": "DataLoader",
        "dataset size": len(dataset) if hasattr(dataset, "__len__") else None,
        "batches in an epoch": loader._length(),
        "batch size": next((size for size in sizes if type(size) is int), None),
        "samplers": [type(sampler).__name__ for sampler in samplers],
        "seed": loader.seed,
    }
