"""Moves DensePose entries, which lie in the frame of their object's box."""

import numpy as np

from dali_pipes.target_plan import Op
from pet_loader._cpu.targets import move_boxes
from pet_loader.structures import _densepose
from pet_loader.structures._densepose import SIDE, Entry


def moved(entries: list[Entry], boxes: np.ndarray, ops: np.ndarray) -> tuple[list[Entry], bool]:
    """Returns one row's entries after its ops, and whether they are still to be mirrored."""
    is_mirrored = False
    for slot, (code, *values) in enumerate(ops.tolist()):
        if code == Op.FLIP_X:
            is_mirrored = not is_mirrored
        elif code == Op.CROP:
            before = move_boxes(boxes, np.array([0, len(boxes)]), ops[None, :slot]).tolist()
            entries = [
                _densepose.cropped(entry, box, values[:4], flip=is_mirrored)
                for entry, box in zip(entries, before, strict=True)
            ]
    return entries, is_mirrored


def settled(box: np.ndarray, ops: np.ndarray, uv_root: str | None, entry: Entry) -> Entry:
    """Returns an entry after its row's ops, mirror included."""
    (entry,), is_mirrored = moved([entry], box[None], ops)
    return _densepose.mirrored_entry(entry, uv_root) if is_mirrored else entry


def reframed(
    before: np.ndarray,
    after: np.ndarray,
    matrix: np.ndarray,
    hidden: np.ndarray | None,
    entry: Entry,
) -> Entry:
    """Returns an entry in the frame of a new box.

    Args:
        before: The xyxy box that frames it now.
        after: The new box.
        matrix: The (2, 3) map from the old picture to the new.
        hidden: An xyxy rectangle of the new picture, in which nothing of the object shows.
        entry: The entry.
    """
    if not entry or (before[2:] <= before[:2]).any() or (after[2:] <= after[:2]).any():
        return []
    to_picture = np.vstack([matrix, [0, 0, 1]]) @ _from_frame(before)
    to_new = np.linalg.inv(_from_frame(after)) @ to_picture

    def shows(xy: np.ndarray) -> np.ndarray:
        """Tells which (2, m) points of the new frame lie in the box, and are not hidden."""
        is_inside = np.all((xy >= 0) & (xy <= SIDE), axis=0)
        if hidden is None:
            return is_inside
        in_picture = _applied(_from_frame(after), xy).T
        return is_inside & ~((in_picture >= hidden[:2]) & (in_picture < hidden[2:])).all(axis=1)

    points, parts = _densepose.decode(entry)
    points[:2] = _applied(to_new, points[:2])
    cells = np.indices((SIDE, SIDE))[::-1].reshape(2, -1) + 0.5
    xs, ys = old_cells = np.floor(_applied(np.linalg.inv(to_new), cells)).astype(np.int64)
    is_known = ((old_cells >= 0) & (old_cells < SIDE)).all(axis=0) & shows(cells)
    new_parts = parts[ys * is_known, xs * is_known] * is_known
    return _densepose.encode(points[:, shows(points[:2])], new_parts.reshape(SIDE, SIDE))


def _from_frame(box: np.ndarray) -> np.ndarray:
    left, top, right, bottom = box.tolist()
    return np.array([[(right - left) / SIDE, 0, left], [0, (bottom - top) / SIDE, top], [0, 0, 1]])


def _applied(matrix: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return matrix[:2, :2] @ xy + matrix[:2, 2:]
