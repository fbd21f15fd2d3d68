"""The one DALI graph builder, for the GPU and for the CPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from nvidia.dali import Pipeline, fn, math, types

from dali_pipes.feed import Columns, is_grey, jitter_slots, packed, places
from dali_pipes.private_api import merge, split
from dali_pipes.program import HEAD_BYTES, Program
from dali_pipes.steps import SSD_DISTORT, Filter, Recolour, Warp, Window

Node = Any  # a DALI DataNode
Inputs = dict[str, Node]

_DTYPES = {
    "bool": types.BOOL,
    "uint8": types.UINT8,
    "int32": types.INT32,
    "float16": types.FLOAT16,
    "float32": types.FLOAT,
}
_SWAP_RED_AND_BLUE = [0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0]
_PILLOW_FILTERS = {
    Filter.LINEAR: types.INTERP_LINEAR,
    Filter.CUBIC: types.INTERP_CUBIC,
    Filter.NEAREST: types.INTERP_NN,
    Filter.LANCZOS: types.INTERP_LANCZOS3,
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings of a pipeline."""

    max_samples: int  # in a run
    threads: int
    device_id: int | None  # None: the CPU operators
    max_pixels: int  # a larger image fails its run before it is decoded
    queue_depth: int = 3  # one run for each stage: reading, decoding and the GPU's operators
    hw_decoder_load: float | None = None
    gpu_window_decoding: bool = False


def define(
    pipeline: Pipeline,
    programs: Sequence[Program],
    example: Columns,
    source: Callable[[], Sequence[np.ndarray]],
    settings: Settings,
) -> None:
    """Gives `pipeline` its outputs.

    They are each program's images and then, for each program that reads files, the shapes in
    their headers, and their first `HEAD_BYTES` and last two bytes.

    Args:
        pipeline: An empty pipeline.
        programs: The programs of any batch of the loader; only their structure is used.
        example: Their columns.
        source: Returns the next run's columns, `packed`.
        settings: With a device, decoding and everything after it runs on the GPU.
    """
    samples = [np.asarray(column[0]) for column in packed(example)]
    with pipeline:
        nodes = fn.external_source(
            source,
            num_outputs=len(samples),
            dtype=[_DTYPES[sample.dtype.name] for sample in samples],
            ndim=[sample.ndim for sample in samples],
        )
        arguments = _unpacked(example, nodes)
        batches, facts, mean = [], [], None
        for position, program in enumerate(programs):
            inputs = _under(arguments, f"{position}/")
            images, file_facts = _read(program, inputs, settings)
            if position == 0 and any(other.fills_with_mean for other in programs):
                # In floats, the mean of a plain colour can fall just short of it, and round down.
                totals = fn.reductions.sum(images, axes=[0, 1], keep_dims=True, dtype=types.UINT64)
                mean = totals // inputs["area"]
            batches.append(_transform(images, program, inputs, mean))
            facts += file_facts
        pipeline.set_outputs(*batches, *facts)


def _unpacked(example: Columns, nodes: Sequence[Node]) -> Inputs:
    in_table = places(example)
    arguments = dict(zip([name for name in example if name not in in_table], nodes, strict=False))
    for name, place in in_table.items():
        shape, dtype = example[name].shape[1:], _DTYPES[example[name].dtype.name]
        node = nodes[-1][place if shape else place.start]
        node = node if len(shape) < 2 else fn.reshape(node, shape=list(shape))
        arguments[name] = node if dtype == types.FLOAT else fn.cast(node, dtype=dtype)
    return arguments


def _read(program: Program, inputs: Inputs, settings: Settings) -> tuple[Node, list[Node]]:
    if program.arrays is not None:
        images = inputs["pixels"] if settings.device_id is None else inputs["pixels"].gpu()
        return fn.reinterpret(images, layout="HWC"), []
    # A mapped file that shrinks, or whose server goes away, would kill the process.
    encoded = fn.io.file.read(inputs.pop("files"), dont_use_mmap=True)
    if "contents" in inputs:  # for each source, one of the two is empty
        encoded = fn.cat(encoded, inputs.pop("contents"))
    shapes = fn.peek_image_shape(
        encoded, adjust_orientation=bool(program.exif_orientation), image_type=types.ANY_DATA
    )
    heads = fn.slice(encoded, start=[0], shape=[HEAD_BYTES], axes=[0], out_of_bounds_policy="pad")
    ends = fn.cat(heads, encoded[-2:])
    # Reshaping to -1 passes the bytes on without a copy, and reshaping to 0 fails.
    allowed = shapes[0:1] * shapes[1:2] <= float(settings.max_pixels)
    encoded = fn.reshape(encoded, shape=allowed * -1)
    return _decode(encoded, program, _under(inputs, "0."), settings), [shapes, ends]


def _transform(images: Node, program: Program, inputs: Inputs, mean: Node) -> Node:
    bgr = program.format.bgr
    for position, step in enumerate(program.steps):
        arguments = _under(inputs, f"{position}.")
        if isinstance(step, Window):
            images = _window(images, step, arguments, bgr=bgr)
        elif isinstance(step, Warp):
            images = _warp(images, step, arguments, mean)
        elif isinstance(step, Recolour):
            is_ssd = step.uses == SSD_DISTORT
            images = _distort(images, arguments) if is_ssd else _jitter(images, step, arguments)
    if program.is_ragged:
        return fn.copy(images)  # into one block of memory, whichever operator made them
    return _normalize(images, program, inputs.get("padded"))


def _under(inputs: Inputs, prefix: str) -> Inputs:
    return {k.removeprefix(prefix): node for k, node in inputs.items() if k.startswith(prefix)}


def _decode(encoded: Node, program: Program, first: Inputs, settings: Settings) -> Node:
    """Returns the part of each picture that the first step reads, in the output's channel order."""
    window = {}
    if "decode_start" in first:
        window = {"start": first["decode_start"], "shape": first["decode_shape"], "axes": [0, 1]}
    options: dict[str, Any] = {"adjust_orientation": bool(program.exif_orientation)}
    if settings.device_id is None:
        decoder = fn.decoders.image_slice if window else fn.decoders.image
        order = types.BGR if program.format.bgr else types.RGB
        return decoder(encoded, output_type=order, **window, **options)

    # Decoding to BGR would synchronise, and launch two kernels, for every image. With `affine`,
    # the threads of several ranks would be pinned to the same cores.
    options.update(device="mixed", output_type=types.RGB, affine=False)
    if settings.hw_decoder_load is not None:
        options["hw_decoder_load"] = settings.hw_decoder_load
    if window and settings.gpu_window_decoding:
        # With fancy upsampling, nvJPEG before 13.2 leaves windows of subsampled files to the CPU.
        images = fn.decoders.image_slice(encoded, jpeg_fancy_upsampling=False, **window, **options)
    else:
        images = fn.decoders.image(encoded, jpeg_fancy_upsampling=True, **options)  # as libjpeg
        images = fn.slice(images, **window) if window else images
    if program.format.bgr:
        images = fn.coord_transform(images, M=_SWAP_RED_AND_BLUE, dtype=types.UINT8)
    return images


def _cut(images: Node, start: Node, shape: Node, fill: Sequence[int]) -> Node:
    """Cuts out or pads to a window. If the fill is grey, columns are counted in bytes."""
    window = {"start": start, "shape": shape, "axes": [0, 1], "out_of_bounds_policy": "pad"}
    if not is_grey(fill):
        return fn.slice(images, fill_values=[float(value) for value in fill], **window)
    # Lines of bytes are copied whole, which is several times as fast as pixel by pixel.
    lines = fn.reshape(images, rel_shape=[1, -1], src_dims=[0, 1], layout="HW")
    lines = fn.slice(lines, fill_values=float(fill[0]), **window)
    return fn.reshape(lines, rel_shape=[1, 1 / 3, -1], src_dims=[0, 1, -1], layout="HWC")


def _window(images: Node, step: Window, arguments: Inputs, *, bgr: bool) -> Node:
    if step.resizes:
        images = _resize(images, step, arguments)
    elif step.mirrors:
        images = fn.flip(images, horizontal=arguments["mirror_x"], vertical=arguments["mirror_y"])
    if "cut_start" in arguments:
        fill = step.fill_rgb or (0, 0, 0)
        images = _cut(
            images, arguments["cut_start"], arguments["cut_shape"], fill[::-1] if bgr else fill
        )
    return images


def _resize(images: Node, step: Window, arguments: Inputs) -> Node:
    """Resizes and mirrors. Only samples that shrink pay for the correction of their edges."""
    shrinks = arguments["shrinks"]
    region = ("roi_start", "roi_end", "size")
    shrinking, others = {}, {}
    for name in (*region, "rim_start", "rim_shape", "gains", "filter"):
        if name in arguments:
            shrinking[name], others[name] = split(arguments[name], shrinks)
    shrunk, rest = split(images, shrinks)

    kind = _PILLOW_FILTERS[step.pillow_filter]
    if "filter" in arguments:
        kind = fn.cast(others["filter"], dtype=types.DALIDataType.INTERP_TYPE)
    regions = [{name: part[name] for name in region} for part in (shrinking, others)]
    rest = fn.resize(rest, interp_type=kind, antialias="filter" not in arguments, **regions[1])
    shrunk = _cut(shrunk, shrinking["rim_start"], shrinking["rim_shape"], [0])
    shrunk = fn.resize(
        shrunk, dtype=types.FLOAT, interp_type=types.INTERP_LINEAR, antialias=True, **regions[0]
    )
    size, gains = fn.cast(shrinking["size"], dtype=types.INT32), shrinking["gains"]
    across = fn.reshape(gains[0, : size[1]], shape=[1, -1, 1])
    down = fn.reshape(gains[1, : size[0]], shape=[-1, 1, 1])
    shrunk = fn.cast(shrunk * across * down, dtype=types.UINT8)
    return merge(shrunk, rest, shrinks)


def _warp(images: Node, step: Warp, arguments: Inputs, mean: Node) -> Node:
    warp = partial(
        fn.warp_affine,
        images,
        matrix=arguments["matrix"],
        size=step.output_wh[0, ::-1].tolist(),
        interp_type=types.INTERP_LINEAR,
    )
    if not step.mean_fill:
        return warp(fill_value=0)
    # The fill is one number for the whole graph, but the result is linear in it.
    black, white = (warp(fill_value=fill, dtype=types.FLOAT) for fill in (0, 255))
    return fn.cast(black + (white - black) * (mean / 255.0), dtype=types.UINT8)


def _jitter(images: Node, step: Recolour, arguments: Inputs) -> Node:
    for position, slot in enumerate(jitter_slots(step.uses)):
        if slot == "matrix":
            images = fn.coord_transform(images, M=arguments[f"matrix{position}"], dtype=types.UINT8)
        elif slot == "contrast":
            mean = fn.reductions.mean(images, axes=[0, 1], keep_dims=True)
            pivot = fn.coord_transform(mean, M=arguments[f"pivot{position}"])
            images = fn.cast(images * arguments[f"contrast{position}"] + pivot, dtype=types.UINT8)
        else:
            images = _turn_hue(images, arguments["peaks"])
    return images


def _distort(images: Node, arguments: Inputs) -> Node:
    images = fn.coord_transform(images, T=arguments["brightness"], dtype=types.UINT8)
    # The operator rounds, and SSD truncates.
    images = fn.coord_transform(images, M=arguments["contrast"], T=-0.499, dtype=types.UINT8)
    return _turn_hue(images, arguments["peaks"], arguments["saturation"])


def _turn_hue(images: Node, peaks: Node, saturation: Node | None = None) -> Node:
    """Shifts true HSV hue, measured in sixths of a turn from the first channel's, in -3..3."""
    first, second, third = (images[:, :, c : c + 1] for c in range(3))
    high = math.max(math.max(first, second), third)
    low = math.min(math.min(first, second), third)
    chroma = high - low
    # How far the hue is from the first channel's, whichever sector it lies in, times the chroma.
    distance = fn.coord_transform(images, M=[-1.0, 1.0, 1.0]) + chroma - low
    hue = distance / math.max(chroma, 1.0) * ((second >= third) * 2.0 - 1.0)
    # A channel is at its highest within a sixth of its peak, and at its lowest beyond two sixths.
    share = math.clamp(math.abs(3.0 - math.abs(hue - peaks)) - 1.0, 0.0, 1.0)
    if saturation is not None:
        chroma = math.min(chroma * saturation, high)
        low = high - chroma
    return fn.cast(share * chroma + low, dtype=types.UINT8)


def _normalize(images: Node, program: Program, padded: Node | None) -> Node:
    padding = {"crop_pos_x": 0.0, "crop_pos_y": 0.0, "out_of_bounds_policy": "pad"}
    return fn.crop_mirror_normalize(
        images,
        mean=list(program.format.mean),
        std=list(program.format.std),
        dtype=_DTYPES[program.format.dtype],
        output_layout="HWC" if program.format.channels_last else "CHW",
        **({} if padded is None else {"crop": padded, "fill_values": 0.0, **padding}),
    )
