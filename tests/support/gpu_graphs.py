"""Builds GPU graphs, and checks them against DALI's operator registries, without a driver."""

from nvidia import dali

from dali_pipes import feed, graph


def graph_of(plans, **options):
    plans = [plan.for_dali() for plan in plans]
    pipeline = dali.Pipeline(batch_size=2, num_threads=1, device_id=None)
    settings = graph.Settings(
        max_samples=2, threads=1, device_id=0, max_pixels=9, hw_decoder_load=0.5, **options
    )
    graph.define(pipeline, plans, feed.columns(plans), lambda: [], settings)
    return pipeline


def check(pipeline):
    """Returns the operators' names by device, once sure that no pixels come back to the host."""
    assert pipeline.serialize()
    registries = {
        "cpu": dali.backend.RegisteredCPUOps(),
        "mixed": dali.backend.RegisteredMixedOps(),
        "gpu": dali.backend.RegisteredGPUOps(),
    }
    used = {device: set() for device in registries}
    for operator in pipeline._ops:
        name, device = operator._op.schema.Name(), operator._op.device
        assert name in registries[device], f"{name} has no {device} version"
        for node in operator.inputs:
            assert node.device == "gpu" or node.source._op.device == "cpu", f"{name} reads back"
            assert node.device == "cpu" or device == "gpu", f"{name} reads back"
        used[device].add(name)
    return used


def check_ours(pipeline, plans=1):
    used = check(pipeline)
    decodes = "PeekImageShape" in used["cpu"]
    assert decodes <= len(used["mixed"]) <= decodes * plans
    assert used["gpu"] & {"CropMirrorNormalize", "Copy"}
    # Beside reading and checking headers, the host only routes and casts per-sample arguments.
    headers = {
        "PeekImageShape",
        "Slice",
        "Cat",
        "Reshape",
        "_TensorSubscript",
        "_ArithmeticGenericOp",
    }
    routing = {"ExternalSource", "io__file__Read", "_conditional__Split", "Cast"}
    assert used["cpu"] <= routing | headers | {"SubscriptDimCheck"}
    devices = [node.device for node in pipeline._graph_outputs]
    assert devices == ["gpu"] * plans + ["cpu"] * 2 * decodes * plans
    return used
