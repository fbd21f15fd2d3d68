"""The one DALI graph builder, for the GPU and for the CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from nvidia.dali import Pipeline, fn, math, types

from dali_pipes.feed import Column, Columns, jitter_slots
from dali_pipes.plan import Filter, Jitter, PixelPlan, Warp, Window

Node = Any  # a DALI DataNode
Inputs = dict[str, Node]

_DTYPES = {"uint8": types.UINT8, "int32": types.INT32, "float32": types.FLOAT, "bool": types.BOOL}
_PILLOW_FILTERS = {
    Filter.LINEAR: types.INTERP_LINEAR,
    Filter.CUBIC: types.INTERP_CUBIC,
    Filter.NEAREST: types.INTERP_NN,
    Filter.LANCZOS: types.INTERP_LANCZOS3,
}


def define(
    pipeline: Pipeline,
    plan: PixelPlan,
    example: Columns,
    source: Callable[[], Sequence[Column]],
    *,
    gpu: bool,
    reads_files: bool = True,
) -> None:
    """Gives `pipeline` its outputs: the padded images, and the shapes in any files' headers.

    Args:
        pipeline: An empty pipeline.
        plan: Any plan of the loader; only its structure is used.
        example: That plan's columns.
        source: Returns the next batch's columns, in the order of `example`.
        gpu: Whether decoding and everything after it runs on the GPU.
        reads_files: Whether the "files" column holds paths, or else contents.
    """
    samples = [np.asarray(column[0]) for column in example.values()]
    with pipeline:
        nodes = fn.external_source(
            source,
            num_outputs=len(samples),
            dtype=[_DTYPES[sample.dtype.name] for sample in samples],
            ndim=[sample.ndim for sample in samples],
        )
        inputs = dict(zip(example, nodes, strict=True))
        bgr, shapes = plan.format.bgr, []
        if plan.arrays is not None:
            images = inputs["pixels"].gpu() if gpu else inputs["pixels"]
            images = fn.reinterpret(images, layout="HWC")
        else:
            # A mapped file that shrinks, or whose server goes away, would kill the process.
            files = inputs.pop("files")
            encoded = fn.io.file.read(files, dont_use_mmap=True) if reads_files else files
            first = _of_step(inputs, 0 if plan.mosaic is None else "tile")
            images = _decode(encoded, plan, first, gpu=gpu)
            shapes = [fn.peek_image_shape(encoded, adjust_orientation=plan.exif_orientation)]
        if plan.mosaic is not None:
            images, inputs = _paste(images, plan.mosaic.tiles, inputs, bgr=bgr)
        for position, step in enumerate(plan.steps):
            own = _of_step(inputs, position)
            if isinstance(step, Window):
                images = _window(images, step, own, bgr=bgr)
            elif isinstance(step, Warp):
                images = _warp(images, step, own)
            elif isinstance(step, Jitter):
                images = _jitter(images, step, own)
            else:
                images = _distort(images, own)
        pipeline.set_outputs(_normalize(images, plan, inputs.get("padded")), *shapes)


def _of_step(inputs: Inputs, step: int | str) -> Inputs:
    prefix = f"{step}."
    return {k.removeprefix(prefix): node for k, node in inputs.items() if k.startswith(prefix)}


def _paste(images: Node, tiles: Window, inputs: Inputs, *, bgr: bool) -> tuple[Node, Inputs]:
    """Joins the tiles, and returns images and inputs with one row per sample."""
    own = _of_step(inputs, "tile")
    images = fn.multi_paste(
        _window(images, tiles, own, bgr=bgr),
        in_ids=own["ids"],
        out_anchors=own["corners"],
        shapes=own["shapes"],
        output_size=own["canvas"],
    )

    def kept(node: Node) -> Node:
        return fn._conditional.split(node, predicate=own["first"])[0]

    return kept(images), {k: kept(node) for k, node in inputs.items() if not k.startswith("tile.")}


def _decode(encoded: Node, plan: PixelPlan, first: Inputs, *, gpu: bool) -> Node:
    options = {
        "output_type": types.BGR if plan.format.bgr else types.RGB,
        "adjust_orientation": plan.exif_orientation,
    }
    if gpu:
        # Fancy upsampling gives libjpeg's chroma, but with it nvJPEG before 13.2 leaves windows of
        # subsampled files to the CPU. Pinned threads of several ranks would share cores.
        fancy = "decode_start" not in first
        options.update(device="mixed", jpeg_fancy_upsampling=fancy, affine=False)
    if "decode_start" not in first:
        return fn.decoders.image(encoded, **options)
    return fn.decoders.image_slice(
        encoded, start=first["decode_start"], shape=first["decode_shape"], axes=[0, 1], **options
    )


def _cut(images: Node, start: Node, shape: Node, fill: Sequence[int]) -> Node:
    return fn.slice(
        images,
        start=start,
        shape=shape,
        axes=[0, 1],
        out_of_bounds_policy="pad",
        fill_values=[float(value) for value in fill],
    )


def _window(images: Node, step: Window, own: Inputs, *, bgr: bool) -> Node:
    if step.resizes:
        images = _resize(images, step, own)
    elif step.mirrors:
        images = fn.flip(images, horizontal=own["mirror_x"], vertical=own["mirror_y"])
    if "cut_start" in own:
        fill = step.fill_rgb or (0, 0, 0)
        images = _cut(images, own["cut_start"], own["cut_shape"], fill[::-1] if bgr else fill)
    return images


def _resize(images: Node, step: Window, own: Inputs) -> Node:
    """Resizes and mirrors. Only samples that shrink pay for the correction of their edges."""
    shrinks = own["shrinks"]
    region = ("roi_start", "roi_end", "size")
    shrinking, others = {}, {}
    for name in (*region, "rim_start", "rim_shape", "gain_x", "gain_y", "filter"):
        if name in own:
            shrinking[name], others[name] = fn._conditional.split(own[name], predicate=shrinks)
    shrunk, rest = fn._conditional.split(images, predicate=shrinks)

    kind = _PILLOW_FILTERS[step.pillow_filter]
    if "filter" in own:
        kind = fn.cast(others["filter"], dtype=types.DALIDataType.INTERP_TYPE)
    places = [{name: part[name] for name in region} for part in (shrinking, others)]
    rest = fn.resize(rest, interp_type=kind, antialias="filter" not in own, **places[1])
    shrunk = _cut(shrunk, shrinking["rim_start"], shrinking["rim_shape"], [0])
    shrunk = fn.resize(
        shrunk, dtype=types.FLOAT, interp_type=types.INTERP_LINEAR, antialias=True, **places[0]
    )
    shrunk = fn.cast(shrunk * shrinking["gain_x"] * shrinking["gain_y"], dtype=types.UINT8)
    return fn._conditional.merge(shrunk, rest, predicate=shrinks)


def _warp(images: Node, step: Warp, own: Inputs) -> Node:
    return fn.warp_affine(
        images,
        matrix=own["matrix"],
        size=step.size_wh[::-1],
        interp_type=types.INTERP_LINEAR,
        fill_value=0,
    )


def _jitter(images: Node, step: Jitter, own: Inputs) -> Node:
    for position, slot in enumerate(jitter_slots(step.enabled)):
        if slot == "matrix":
            images = fn.coord_transform(images, M=own[f"matrix{position}"], dtype=types.UINT8)
        elif slot == "contrast":
            mean = fn.reductions.mean(images, axes=[0, 1], keep_dims=True)
            pivot = fn.coord_transform(mean, M=own[f"pivot{position}"])
            images = fn.cast(images * own[f"contrast{position}"] + pivot, dtype=types.UINT8)
        else:
            images = _turn_hue(images, own["peaks"])
    return images


def _distort(images: Node, own: Inputs) -> Node:
    images = fn.coord_transform(images, T=own["brightness"], dtype=types.UINT8)
    # The operator rounds, and SSD truncates.
    images = fn.coord_transform(images, M=own["contrast"], T=-0.499, dtype=types.UINT8)
    return _turn_hue(images, own["peaks"], own["saturation"])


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


def _normalize(images: Node, plan: PixelPlan, padded: Node | None) -> Node:
    padding = {"crop_pos_x": 0.0, "crop_pos_y": 0.0, "out_of_bounds_policy": "pad"}
    return fn.crop_mirror_normalize(
        images,
        mean=list(plan.format.mean),
        std=list(plan.format.std),
        dtype=types.FLOAT16 if plan.format.half else types.FLOAT,
        output_layout="HWC" if plan.format.channels_last else "CHW",
        **({} if padded is None else {"crop": padded, "fill_values": 0.0, **padding}),
    )
