"""Runs a GPU graph with DALI's CPU operators, and hands out its images as device memory.

A node counts as the GPU's if it descends from a `mixed` decoder or from `.gpu()`. Building checks
that each operator on such nodes has a GPU form, and takes no named argument from the GPU.
"""

import torch  # noqa: F401 (importing it switches the devices on)

from simulation import memory, streams

built = []  # the device of each GPU pipeline so far


def install(dali):
    for name in "image", "image_slice", "image_random_crop":
        setattr(dali.fn.decoders, name, _on_the_host(getattr(dali.fn.decoders, name)))
    dali.pipeline.DataNode.gpu = lambda node: _uploaded(dali.fn.copy(node))
    pipeline = dali.Pipeline
    create, build, run = pipeline.__init__, pipeline.build, pipeline.run

    def create_on_the_host(self, batch_size=-1, num_threads=-1, device_id=None, **options):
        self.gpu = device_id if device_id is None else streams.index_of(device_id)
        create(self, batch_size, num_threads, None, **options)

    def check_and_build(self):
        if self.gpu is not None and not self._built:
            streams.used_devices.add(self.gpu)
            _check(self._graph_out, set(dali.backend.RegisteredGPUOps()))
            self.on_gpu = [_is_on_gpu(node) for node in self._graph_out]
            built.append(self.gpu)
        build(self)

    def run_on_the_host(self, cuda_stream=None, /):
        outputs = run(self)
        if self.gpu is None:
            return outputs
        pairs = zip(outputs, self.on_gpu, strict=True)
        return tuple(
            TensorListGPU(output, self.gpu) if on_gpu else output for output, on_gpu in pairs
        )

    pipeline.__init__, pipeline.build = create_on_the_host, check_and_build
    pipeline.run = run_on_the_host


class TensorListGPU:
    """An output that the host cannot read."""

    def __init__(self, images, index):
        self._images, self._index = images, index

    def as_tensor(self):
        return memory.Exported(self._images.as_tensor(), self._index)

    def as_reshaped_tensor(self, shape):
        return memory.Exported(self._images.as_reshaped_tensor(shape), self._index)


def _on_the_host(decoder):
    def decode(*inputs, device="cpu", **options):
        images = decoder(*inputs, device="cpu", **options)
        return _uploaded(images) if device == "mixed" else images

    return decode


def _uploaded(node):
    node.source.on_gpu = True
    return node


def _is_on_gpu(node):
    operator = node.source
    if not hasattr(operator, "on_gpu"):
        operator.on_gpu = any(map(_is_on_gpu, operator.inputs))
        operator.needs_gpu_form = operator.on_gpu
    return operator.on_gpu


def _check(outputs, gpu_operators):
    pending, seen = list(outputs), set()
    while pending:
        node = pending.pop()
        operator = node.source
        if operator in seen or not _is_on_gpu(node):
            continue
        seen.add(operator)
        pending += operator.inputs
        name = operator._op.schema.Name()
        if hasattr(operator, "needs_gpu_form") and name not in gpu_operators:
            raise RuntimeError(f"The operator {name} has no GPU form.")
        if any(map(_is_on_gpu, operator.inputs[operator.spec.NumRegularInput() :])):
            raise RuntimeError(f"A named argument of {name} lies on the GPU.")
