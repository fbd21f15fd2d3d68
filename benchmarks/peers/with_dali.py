"""A bare DALI pipeline: its own file readers, its fastest operators, and no targets.

The readers go round one list of files in pet-loader's order, so that batches are grouped, and
padded, alike. Classification draws with DALI's operators. The other workloads' geometry depends
on the annotations, so an external source supplies it.
"""

import math
from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from nvidia.dali import Pipeline, fn, types

from benchmarks.baselines.mosaic import GREY
from benchmarks.peers.samples import Arrays, Person, Sample, Scene, source_window, warp_window
from benchmarks.peers.settings import Settings
from benchmarks.peers.workload import Classification, Detection, Workload
from pet_loader.config._tree import Config

Node = Any  # a DALI DataNode

_LINEAR = {"interp_type": types.INTERP_LINEAR}


def batches(
    work: Workload, device: torch.device, settings: Settings
) -> Iterator[tuple[torch.Tensor, Any]]:
    """Yields `(images, None)` without end."""
    on_gpu = device.type == "cuda"
    pipeline = define(work, settings, on_gpu=on_gpu, device_id=device.index)
    pipeline.build()
    while True:
        (images,) = pipeline.run(torch.cuda.current_stream(device) if on_gpu else None)
        yield torch.from_dlpack(images.as_tensor()), None


def define(work: Workload, settings: Settings, *, on_gpu: bool, device_id: int | None) -> Pipeline:
    """Returns the pipeline, not yet built."""
    whole = (idxs for idxs in islice(work.order, len(work.paths)) if len(idxs) == work.batch_size)
    listed = islice(whole, math.ceil(len(work.paths) / work.batch_size))
    order = [[work.sources(idx) for idx in idxs] for idxs in listed]
    if not order:
        raise ValueError(f"DALI's readers need a whole batch of {work.batch_size} samples.")
    bgr = work.channels[0][0] == 2
    decoding = {"output_type": types.BGR if bgr else types.RGB, "adjust_orientation": False}
    if on_gpu:
        decoding["device"] = "mixed"
        if work.cfg.DATA.HW_DECODER_LOAD is not None:
            decoding["hw_decoder_load"] = work.cfg.DATA.HW_DECODER_LOAD
    pipeline = Pipeline(
        work.batch_size,
        settings.workers,
        device_id,
        prefetch_queue_depth=settings.prefetch,
        exec_dynamic=True,
    )
    with pipeline:
        files = [
            fn.readers.file(files=[work.paths[idx] for idx in column], prefetch_queue_depth=2)[0]
            for column in zip(*(sources for batch in order for sources in batch), strict=True)
        ]
        if isinstance(work, Classification):
            images, finish = _classify(work.cfg.TRAIN, files[0], decoding)
        elif isinstance(work, Detection):
            images, finish = _detect(work, files, _drawn(work, order), decoding)
        else:
            images, finish = _crop_person(work.cfg.TRAIN, files[0], _drawn(work, order), decoding)
        mean, std = zip(*((-bias / gain, 1 / gain) for _, gain, bias in work.channels), strict=True)
        pipeline.set_outputs(fn.crop_mirror_normalize(images, mean=mean, std=std, **finish))
    return pipeline


def _classify(train: Config, file: Node, decoding: dict[str, Any]) -> tuple[Node, dict[str, Any]]:
    crop = train.RANDOM_RESIZED_CROP
    images = fn.decoders.image_random_crop(
        file, random_area=crop.SCALE, random_aspect_ratio=crop.RATIO, **decoding
    )
    mirror = fn.random.coin_flip(probability=train.RANDOM_HORIZONTAL_FLIP.PROB)
    return fn.resize(images, size=crop.SIZE, **_LINEAR), {"mirror": mirror}


def _crop_person(
    train: Config, file: Node, drawn: dict[str, Node], decoding: dict[str, Any]
) -> tuple[Node, dict[str, Any]]:
    images, size = _decode(file, drawn["start"], drawn["shape"], decoding), train.SCALES[0][::-1]
    return fn.warp_affine(images, matrix=drawn["matrix"], size=size, fill_value=0, **_LINEAR), {}


def _detect(
    work: Detection, files: list[Node], drawn: dict[str, Node], decoding: dict[str, Any]
) -> tuple[Node, dict[str, Any]]:
    if len(files) == 1:
        images = fn.decoders.image(files[0], **decoding)
    else:
        tiles = []
        for tile, file in enumerate(files):
            window = _decode(file, drawn[f"start{tile}"], drawn[f"shape{tile}"], decoding)
            region = {name: drawn[f"{name}{tile}"] for name in ("roi_start", "roi_end", "size")}
            tiles.append(fn.resize(window, **region, **_LINEAR))
        # The operator's own background is black, so a grey one is pasted first.
        largest = np.full((*2 * np.max(work.sizes_wh, axis=0)[::-1], 3), GREY, np.uint8)
        grey = types.Constant(largest, device=tiles[0].device, layout="HWC")
        layout = {name: drawn[name] for name in ("out_anchors", "shapes", "output_size")}
        images = fn.multi_paste(grey, *tiles, **layout)
    region = {name: drawn[name] for name in ("roi_start", "roi_end", "size")}
    images = fn.resize(images, **region, **_LINEAR)
    if "padded" not in drawn:
        return images, {}  # the fastest GPU kernel cannot pad
    padding = {"crop_pos_x": 0.0, "crop_pos_y": 0.0, "out_of_bounds_policy": "pad"}
    return images, {"crop": drawn["padded"], **padding}


def _decode(file: Node, start: Node, shape: Node, decoding: dict[str, Any]) -> Node:
    return fn.decoders.image_slice(file, start=start, shape=shape, axes=[0, 1], **decoding)


def _drawn(work: Workload, order: list[list[list[int]]]) -> dict[str, Node]:
    """Returns the operators' arguments, which are drawn afresh on each round of the files."""
    resize, unit = work.cfg.TRAIN.RESIZE, max(work.cfg.TRAIN.SIZE_DIVISIBILITY, 1)
    needs_no_padding = (
        resize.SCALES_SAMPLING == "force_size" and not np.mod(resize.SCALES, unit).any()
    )

    def columns(batch: list[list[int]]) -> Arrays:
        samples = [work.draw(sources) for sources in batch]
        padded = {"padded": _floats(work.padded_hw(samples))}
        common = padded if isinstance(work, Detection) and not needs_no_padding else {}
        rows = [_arguments(sample) | common for sample in samples]
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    names = list(columns(order[0]))
    source = (list(columns(batch).values()) for batch in cycle(order))
    return dict(zip(names, fn.external_source(source, num_outputs=len(names)), strict=True))


def _arguments(sample: Sample) -> Arrays:
    if isinstance(sample, Person):
        inverse, (height, width) = sample.inverse(), sample.warp.source_hw
        first, end = warp_window(inverse, sample.size_wh, (width, height))
        inverse[:, 2] += 0.5 - inverse[:, :2].sum(axis=1) / 2 - first  # DALI's centres are halves
        return {"start": first[::-1], "shape": (end - first)[::-1], "matrix": _floats(inverse)}
    assert isinstance(sample, Scene)
    width, height = sample.canvas_wh
    left, right = (width, 0) if sample.flipped else (0, width)
    return (_mosaic(sample) if len(sample.tiles) > 1 else {}) | {
        "roi_start": _floats([0, left]),
        "roi_end": _floats([height, right]),
        "size": _floats(sample.size_wh[::-1]),
    }


def _mosaic(scene: Scene) -> Arrays:
    """Decodes and resizes only what shows of each tile."""
    found, regions = {}, [np.array([(0, 0), scene.canvas_wh])]
    for number, tile in enumerate(scene.tiles):
        shown = np.reshape(tile.shown(scene.canvas_wh), (2, 2))
        scale = np.divide(tile.source_wh, tile.scaled_wh)
        region = (shown - tile.corner_xy) * scale
        first, end = source_window(region, np.maximum(scale, 1), tile.source_wh)
        found[f"start{number}"], found[f"shape{number}"] = first[::-1], (end - first)[::-1]
        found[f"roi_start{number}"], found[f"roi_end{number}"] = _floats(region - first)[:, ::-1]
        found[f"size{number}"] = _floats(shown[1] - shown[0])[::-1]
        regions.append(shown)
    starts, ends = np.array(regions, np.int32)[..., ::-1].swapaxes(0, 1)
    return found | {"out_anchors": starts, "shapes": ends - starts, "output_size": ends[0]}


def _floats(values: ArrayLike) -> np.ndarray:
    return np.asarray(values, np.float32)
