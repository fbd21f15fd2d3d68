"""Executes a target plan with NumPy. The kernels in `dali_pipes` do the same arithmetic."""

from collections.abc import Iterator

import numpy as np

from dali_pipes.target_plan import Op, TargetPlan
from pet_loader._base import ragged
from pet_loader._cpu.joint_labels import label_joints
from pet_loader._cpu.layers import draw_layer


def run_numpy(plan: TargetPlan) -> dict[str, np.ndarray]:
    """Returns the plan's copied arrays and its results, under the kernels' names."""
    results = {**plan.copied, **{name: np.empty(*layout) for name, layout in plan.dense.items()}}
    for layer in plan.layers:
        draw_layer(layer.source, results[layer.output][layer.plane])
    if plan.boxes is not None:
        results["boxes"] = move_boxes(plan.boxes, plan.object_starts, plan.ops)
    if plan.vertices is not None and plan.vertex_starts is not None:
        results["vertices"] = move_vertices(plan.vertices, plan.vertex_starts, plan.ops)
    if plan.keypoints is not None:
        points = move_keypoints(plan.keypoints, plan.object_starts, plan.ops, plan.partners)
        results["keypoints"] = points
        if plan.joint_labels is not None:
            results |= label_joints(points, plan.joint_labels)
    for name, (along_x, along_y) in plan.separable.items():
        results[name] = np.einsum("...y,...x->...yx", along_y, along_x)
    return results


def move_boxes(boxes: np.ndarray, starts: np.ndarray, ops: np.ndarray) -> np.ndarray:
    """Returns (n, 4) xyxy boxes after their rows' steps."""
    corners = boxes.reshape(-1, 2, 2).copy()
    for code, chosen, p in _steps(starts, ops):
        c = corners[chosen]
        if code == Op.SCALE:
            c *= p[..., :2]
        elif code == Op.FLIP_X:
            c[..., 0] = p[..., 0] - c[:, ::-1, 0] - p[..., 1]
        elif code == Op.FLIP_Y:  # without to_remove, as in Pet
            c[..., 1] = p[..., 0] - c[:, ::-1, 1]
        elif code == Op.CROP:
            c = np.clip(c - p[..., :2], 0, p[..., 2:4] - p[..., :2])
        elif code == Op.CLIP:
            c = np.clip(c, 0, p[..., :2])
        elif code == Op.TRUNCATE:
            c = np.trunc(c)
        elif code == Op.ZERO_OFF_CENTRE:
            centre = c.mean(axis=1, keepdims=True)
            c *= ((centre > p[..., :2]) & (centre < p[..., 2:4])).all(axis=2, keepdims=True)
        corners[chosen] = c
    return corners.reshape(-1, 4)


def move_keypoints(
    keypoints: np.ndarray, starts: np.ndarray, ops: np.ndarray, partners: np.ndarray | None
) -> np.ndarray:
    """Returns (n, K, 3) keypoints after their rows' steps."""
    keypoints = keypoints.copy()
    for code, chosen, p in _steps(starts, ops):
        k = keypoints[chosen]
        if code == Op.SCALE:
            k[..., :2] *= p[..., :2]
        elif code == Op.FLIP_X:
            k = k if partners is None else k[:, partners]
            k[..., 0] = p[..., 0] - k[..., 0] - p[..., 1]
            k[k[..., 2] == 0] = 0
        elif code == Op.CROP:
            outside = ((k[..., :2] < p[..., :2]) | (k[..., :2] > p[..., 2:4])).any(axis=2)
            k[..., :2] -= p[..., :2]
            k[outside] = 0
        elif code == Op.AFFINE:
            moved = p[..., [0, 3]] * k[..., :1] + p[..., [1, 4]] * k[..., 1:2] + p[..., [2, 5]]
            k[..., :2] = np.where(k[..., 2:] > 0, moved, k[..., :2])
        keypoints[chosen] = k
    return keypoints


def move_tv_keypoints(
    keypoints: np.ndarray, starts: np.ndarray, ops: np.ndarray, partners: np.ndarray | None
) -> np.ndarray:
    """Moves them as torchvision does: a mirror counts pixels, and a point may leave the picture."""
    keypoints = keypoints.copy()
    for code, chosen, p in _steps(starts, ops):
        k = keypoints[chosen]
        if code == Op.SCALE:
            k[..., :2] *= p[..., :2]
        elif code in (Op.FLIP_X, Op.FLIP_Y):
            k = k if partners is None else k[:, partners]
            k[..., code - Op.FLIP_X] = p[..., 0] - 1 - k[..., code - Op.FLIP_X]
        elif code == Op.CROP:
            k[..., :2] -= p[..., :2]
        keypoints[chosen] = k
    return keypoints


def move_vertices(vertices: np.ndarray, starts: np.ndarray, ops: np.ndarray) -> np.ndarray:
    """Returns (m, 2) polygon vertices after their rows' steps."""
    vertices = vertices.copy()
    # Rows hold hundreds of vertices, so slices beat a table of parameters per vertex.
    for start, stop, row in zip(
        starts[:-1].tolist(), starts[1:].tolist(), ops.tolist(), strict=True
    ):
        x, y = vertices[start:stop].T
        for code, first, second, *_ in row:
            if code == Op.SCALE:
                x *= first
                y *= second
            elif code in (Op.FLIP_X, Op.FLIP_Y):
                mirrored = x if code == Op.FLIP_X else y
                mirrored[:] = first - mirrored - second
            elif code == Op.CROP:
                x -= first
                y -= second
    return vertices


def padded_edges(source_wh: np.ndarray, ops: np.ndarray) -> np.ndarray:
    """Returns each row's xyxy box, in its source, beyond which a crop has put padding.

    A side without padding is infinite. Polygons that are cut to the box stay off the padding.
    """
    size, low = source_wh.astype(np.float64), np.full(source_wh.shape, -np.inf)
    high, scale, shift = -low, np.ones_like(size), np.zeros_like(size)
    for slot in ops.astype(np.float64).transpose(1, 0, 2):
        code, p = slot[:, :1], slot[:, 1:]
        crops = code == Op.CROP
        for padded, edge, is_far in (p[:, :2] < 0, 0, False), (p[:, 2:4] > size, size, True):
            in_source, bounds_above = (edge - shift) / scale, (scale > 0) == is_far
            high = np.where(crops & padded & bounds_above, np.minimum(high, in_source), high)
            low = np.where(crops & padded & ~bounds_above, np.maximum(low, in_source), low)
        mirrors = code == [Op.FLIP_X, Op.FLIP_Y]
        factor = np.select([code == Op.SCALE, mirrors], [p[:, :2], -1], 1)
        offset = np.select([crops, mirrors], [-p[:, :2], p[:, :1] - p[:, 1:2]], 0)
        scale, shift = scale * factor, shift * factor + offset
        size = np.select([code == Op.SCALE, crops], [p[:, 2:4], p[:, 2:4] - p[:, :2]], size)
    return np.hstack([low, high])


def _steps(starts: np.ndarray, ops: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yields each step's code, the objects that it applies to, and their (m, 1, 6) parameters."""
    owners = ragged.owners(starts)
    for slot in range(ops.shape[1]):
        for code in set(ops[:, slot, 0].tolist()) - {Op.NONE}:
            chosen = np.flatnonzero(ops[owners, slot, 0] == code)
            yield int(code), chosen, ops[owners[chosen], slot, None, 1:]
