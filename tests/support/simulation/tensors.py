"""Makes every torch call treat marked storages as lying on a GPU.

A torch function mode sees each call that Python makes. Beneath it all tensors are the host's, so
autograd and real models work. Copies that do not block, and kernels, are queued. Any other
operation first runs what is queued on its stream, and nothing of other streams.
"""

from functools import partial

import torch
from torch.overrides import TorchFunctionMode

from simulation import memory, streams
from simulation.memory import gpu_of

# These read no element, so queued work stays queued.
VIEWS = {
    *("__get__", "__len__", "size", "dim", "stride", "numel", "element_size", "data_ptr"),
    *("is_contiguous", "untyped_storage", "storage_offset", "is_floating_point", "__hash__"),
    *("view", "as_strided", "permute", "unbind", "detach", "new_empty", "view_as", "expand_as"),
}
# These hand a value to the host, or give a result whose size depends on the values.
SYNCHRONISING = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__contains__"),
    *("__repr__", "__format__", "equal", "allclose", "is_nonzero", "nonzero", "argwhere"),
    *("masked_select", "unique", "unique_consecutive", "bincount"),
}
INDEXING = {"__getitem__", "__setitem__", "index_put_", "index_put"}
MAY_MIX = {"__set__", "view_as", "expand_as", "_has_compatible_shallow_copy_type", "backward"}


class OnDevices(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name in SPECIAL and (result := SPECIAL[name](function, args, kwargs)) is not PLAIN:
            return result
        if name != "_parse_to" and (kwargs.get("device") is not None or "pin_memory" in kwargs):
            return _create(function, name, args, kwargs)
        return _operate(function, name, args, kwargs)


PLAIN = object()


def _tensors(value):
    if isinstance(value, torch.Tensor):
        return [value] if value.layout == torch.strided and not value.is_meta else []
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in _tensors(item)]
    return []


def _index(device):
    """Returns the GPU that a `device` argument names, or None."""
    is_gpu = isinstance(device, int) or torch.device(device).type == "cuda"
    return streams.index_of(device) if is_gpu else None


def _operate(function, name, args, kwargs):
    inputs = _tensors([*args, *kwargs.values()])
    index = next((gpu for gpu in map(gpu_of, inputs) if gpu is not None), None)
    if index is None:
        return function(*args, **kwargs)
    stream = streams.current_stream(index)
    if name in ("numpy", "__array__"):
        raise TypeError(f"can't convert cuda:{index} device type tensor to numpy. Use Tensor.cpu()")
    if name in INDEXING:
        _check_index(name, args, stream)
    elif name not in MAY_MIX:
        _check_devices(name, inputs, index)
    if not (name in VIEWS or (name == "__getitem__" and not _index_arrays(args[1]))):
        _use(inputs, stream)
    if name in SYNCHRONISING or _counts_on_device(name, args, kwargs):
        stream.synchronize(name)
    result = function(*args, **kwargs)
    given = {tensor.untyped_storage() for tensor in inputs}
    for tensor in _tensors(result):
        if tensor.untyped_storage() not in given and gpu_of(tensor) is None:
            memory.place(tensor, index)
    return result


def _use(tensors, stream):
    stream.run()
    for block in filter(None, map(memory.block_of, tensors)):
        block.note_use(stream)


def _check_devices(name, tensors, index):
    for tensor in tensors:
        is_host_scalar = gpu_of(tensor) is None and tensor.ndim == 0
        if gpu_of(tensor) != index and not is_host_scalar:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name} found cuda:{index} "
                f"and {_device(tensor)}"
            )


def _counts_on_device(name, args, kwargs):
    if name == "where":
        return len(args) + len(kwargs) == 1
    return name == "repeat_interleave" and len(_tensors(args)) > 1 and "output_size" not in kwargs


def _index_arrays(index):
    parts = index if isinstance(index, tuple) else (index,)
    return [part for part in parts if isinstance(part, list) or hasattr(part, "ndim")]


def _check_index(name, args, stream):
    tensor, arrays = args[0], _index_arrays(args[1])
    for array in arrays:
        on_gpu = isinstance(array, torch.Tensor) and gpu_of(array) is not None
        is_scalar = getattr(array, "ndim", 1) == 0
        if on_gpu and not is_scalar and gpu_of(tensor) is None:
            raise RuntimeError("indices should be either on cpu or on the same device as cpu")
        is_mask = on_gpu and array.dtype in (torch.bool, torch.uint8)
        fills_a_mask = is_mask and name == "__setitem__" and not _tensors(args[2])
        if (is_mask and not fills_a_mask) or on_gpu == is_scalar:
            stream.synchronize("indexing by a mask, a device's scalar or a host's array")
    if name == "__setitem__" and _tensors(args[2]) and gpu_of(args[2]) != gpu_of(tensor):
        stream.synchronize("a blocking copy")


def _device(tensor):
    index = gpu_of(tensor)
    return tensor.device if index is None else torch.device("cuda", index)


def _attribute(function, args, kwargs):
    name = getattr(function.__self__, "__name__", "")
    if name not in ("device", "is_cuda", "is_cpu") or not _tensors(args[0]):
        return PLAIN
    device = _device(args[0])
    return device if name == "device" else name == f"is_{device.type}"


def _create(function, name, args, kwargs):
    """Runs a factory, such as `torch.zeros` or `new_full`, that is given a device or pinning."""
    kwargs = dict(kwargs)
    pinned = kwargs.pop("pin_memory", False)
    if kwargs.get("device") is None:
        result = _operate(function, name, args, kwargs)
    elif (index := _index(kwargs["device"])) is None:
        result = function(*args, **kwargs)
    else:
        result = function(*args, **{**kwargs, "device": "cpu"})
        if name == "empty":
            return memory.allocate(result, index).requires_grad_(result.requires_grad)
        return memory.place(result, index)
    if pinned:
        result.untyped_storage().pinned = True
    return result


def _from_data(function, args, kwargs):
    """`torch.tensor` and `torch.as_tensor`."""
    kwargs, data = dict(kwargs), args[0] if args else None
    device = kwargs.get("device")
    sources = [tensor for tensor in _tensors(data) if gpu_of(tensor) is not None]
    if isinstance(data, torch.Tensor) and (sources or device is not None):
        dtype, copy = kwargs.get("dtype") or data.dtype, function.__name__ == "tensor"
        return _to(torch.Tensor.to, (data, device or _device(data), dtype), {"copy": copy})
    for source in sources:
        streams.current_stream(gpu_of(source)).synchronize("a list of device scalars")
    if device is None or _index(device) is None:
        return function(*args, **kwargs)
    return _moved(function(*args, **{**kwargs, "device": "cpu"}), _index(device), False)


def _to(function, args, kwargs):
    tensor, *rest = args
    if not _tensors(tensor):
        return PLAIN
    options = {key: value for key, value in kwargs.items() if key != "copy"}
    if rest and isinstance(rest[0], torch.Tensor):
        rest = [_device(rest[0]), rest[0].dtype, *rest[1:]]
    device, dtype, non_blocking, layout = torch._C._nn._parse_to(*rest, **options)
    if device is not None and device.type == "meta":
        return function(*args, **kwargs)
    index = gpu_of(tensor) if device is None else _index(device)
    change = {"dtype": dtype or tensor.dtype, "memory_format": layout or torch.preserve_format}
    stays, copy = index == gpu_of(tensor), kwargs.get("copy", False)
    if stays and not copy and tensor.dtype == change["dtype"] and layout is None:
        return tensor
    converted = _operate(function, "to", (tensor,), {**change, "copy": copy and stays})
    return converted if stays else _moved(converted, index, non_blocking)


def _moved(tensor, index, non_blocking):
    if index is None:
        target = torch.empty_like(tensor)
    else:
        target = memory.allocate(torch.empty_like(tensor, device="meta"), index)
    return _copy(torch.Tensor.copy_, (target, tensor, non_blocking), {})


def _copy(function, args, kwargs):
    target, source, *rest = args
    if len(_tensors([target, source])) < 2 or gpu_of(target) == gpu_of(source):
        return PLAIN
    non_blocking = (rest or [kwargs.get("non_blocking", False)])[0]
    stream = streams.current_stream(gpu_of(target if gpu_of(source) is None else source))
    for block in filter(None, map(memory.block_of, (target, source))):
        block.note_use(stream)
    if non_blocking and not source.requires_grad:
        if target.numel():
            # From pageable memory, CUDA takes a copy before it returns.
            is_read_later = gpu_of(source) is not None or _is_pinned(None, [source], {})
            source = source if is_read_later else source.clone()
            stream.enqueue(partial(_copy_now, memory.alias(target), source))
        return target
    if target.numel():
        stream.synchronize("a blocking copy")
    return function(target, source)


def _copy_now(target, source):
    with torch._C.DisableTorchFunction(), torch.inference_mode():
        target.copy_(source)


def _cuda(function, args, kwargs):
    device = (args[1:] or [kwargs.get("device")])[0]
    gpu = torch.device("cuda", streams.index_of(device))
    return _to(torch.Tensor.to, (args[0], gpu), {"non_blocking": bool(kwargs.get("non_blocking"))})


def _pin(function, args, kwargs):
    pinned = args[0].clone()
    pinned.untyped_storage().pinned = True
    return pinned


def _is_pinned(function, args, kwargs):
    return hasattr(args[0].untyped_storage(), "pinned")


SPECIAL = {
    "__get__": _attribute,
    "tensor": _from_data,
    "as_tensor": _from_data,
    "to": _to,
    "cpu": lambda _, args, kwargs: _to(torch.Tensor.to, (args[0], "cpu"), kwargs),
    "cuda": _cuda,
    "copy_": _copy,
    "pin_memory": _pin,
    "is_pinned": _is_pinned,
    "get_device": lambda _, args, kwargs: -1 if gpu_of(args[0]) is None else gpu_of(args[0]),
}
