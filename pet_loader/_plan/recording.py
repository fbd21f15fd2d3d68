"""What transforms have chosen for some samples: pixel steps, and ops on their targets."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

import numpy as np
import torch

from dali_pipes.program import TensorFormat
from dali_pipes.steps import Filter, Recolour, Retouch, Warp
from dali_pipes.target_plan import OP_WIDTH, JointLabels, Op
from pet_loader._base import ragged
from pet_loader._cpu.targets import move_boxes
from pet_loader._plan.samples import Dataset, Samples
from pet_loader.errors import ConfigError


@dataclass(frozen=True, kw_only=True)
class Resize:
    input_wh: np.ndarray
    output_wh: np.ndarray
    pillow_filter: Filter
    opencv_filters: np.ndarray | None


@dataclass(frozen=True, kw_only=True)
class Mirror:
    input_wh: np.ndarray
    mirror_xy: np.ndarray


@dataclass(frozen=True, kw_only=True)
class Crop:
    input_wh: np.ndarray
    origin_xy: np.ndarray
    output_wh: np.ndarray
    fill_rgb: tuple[int, ...] | None  # None: the window never leaves the picture
    is_canvas: bool = False  # the window holds the whole picture


@dataclass(frozen=True, kw_only=True)
class Overlay:
    """Lays some rows of another recording, each on the row that drew it."""

    other: "Recording"
    rows: np.ndarray
    corner_xy: np.ndarray
    weight: np.ndarray
    stencils: np.ndarray | None = None


# Each has a value for every row. A row that a transform passed over has one that changes nothing.
Recorded = Resize | Mirror | Crop | Warp | Recolour | Retouch | Overlay


# A transform's name, then the scene's method that it called and all that is fixed about the call.
Call = tuple[str, tuple[Hashable, ...]]


@dataclass(kw_only=True)
class Instances:
    """One object per row, on its way to a top-down model's crop."""

    boxes_xywh: np.ndarray
    image_ids: list[object]
    keypoints: np.ndarray | None = None  # (n, K, 3), before any op
    center: np.ndarray | None = None
    extent: np.ndarray | None = None  # in pixels: the padded box, before it took the crop's shape
    scale: np.ndarray | None = None
    rotation: np.ndarray  # degrees
    pixel_std: float = 200.0
    matrix: np.ndarray | None = None
    joint_labels: JointLabels | None = None
    extracted: bool = False


@dataclass(kw_only=True)
class Form:
    """What torchvision's steps have made of an item's types. Its pixels are in the recording."""

    holder: Literal["PIL", "Tensor", "Image"] = "PIL"
    dtype: torch.dtype = torch.uint8
    channels: int = 3
    box_format: str = "XYXY"
    mask_dtype: torch.dtype = torch.uint8
    is_pure: bool = False  # the targets are plain tensors, which no step moves any more
    has_labels: bool = True
    was_translated: bool = False
    has_our_steps: bool = False


@dataclass(kw_only=True)
class Shared:
    """What the recording of some samples shares with those of the others that they draw."""

    dataset: Dataset | None = None
    threads: int = 0  # for label files that a transform must see; 0: the caller's own
    instances: Instances | None = None
    format: TensorFormat | None = None  # None while the image is 8-bit
    as_bgr_array: bool = False  # SSD's form of the image, whether 8-bit or not
    erased: np.ndarray | None = None
    holds_pixels: bool = False  # in its targets, so that few samples should be planned at once
    form: Form = field(default_factory=Form)
    transform: str = "A transform"  # the one that is being planned
    final: str | None = None  # the transform after which the geometry is fixed
    calls: list[Call] = field(default_factory=list)


class Recording:
    """The state of some samples, one per row. A `Scene` writes it, and `lower` reads it.

    Attributes:
        sources: The samples as the dataset gave them.
        targets: Their targets before `ops`. A warp or a paste moves these on the host.
        size_wh: The pictures' present sizes.
        kept: Which objects of `targets` remain.
        parent: For others, the recording that drew them, at its `parent_rows`.
        is_pasted: Which rows have become part of their parent's.
    """

    def __init__(
        self,
        samples: Samples,
        shared: Shared,
        items: np.ndarray | None = None,
        *,
        clips: bool = True,
    ):
        self.sources = self.targets = samples
        self.shared, self.items, self.clips = shared, items, clips
        self.size_wh = np.asarray(samples.size_wh, np.int64)
        self.kept = np.ones(samples.object_starts[-1], bool)
        self.steps: list[Recorded] = []
        self.ops = np.empty((len(self), 0, OP_WIDTH), np.float32)
        self.parent: Recording | None = None
        self.parent_rows = np.empty(0, np.int64)
        self.rows_per_sample = 1  # at most
        self.is_pasted = np.zeros(len(self), bool)
        self.has_moved_targets = False
        self.number = len(shared.calls)  # tells it from the other recordings in `calls`
        if self.has_boxes and clips:  # a dataset gives its boxes unclipped
            self.add_op(Op.CLIP, self.size_wh - samples.schema.to_remove)

    def __len__(self) -> int:
        return len(self.size_wh)

    @property
    def has_boxes(self) -> bool:
        """Whether the rows are whole images with xyxy boxes."""
        return self.targets.boxes is not None and self.shared.instances is None

    @property
    def chunk_samples(self) -> int:
        """How many such samples to plan at once. A crop may have to hold their label maps."""
        return 16 if self.shared.holds_pixels or "semseg" in self.targets.schema.kinds else 512

    def owners(self) -> np.ndarray:
        """Returns each object's row."""
        return ragged.owners(self.targets.object_starts)

    def boxes(self) -> np.ndarray:
        """Returns all boxes as they are now, whether kept or not."""
        if self.targets.boxes is None or not self.has_boxes:
            return np.empty((0, 4), np.float32)
        return move_boxes(self.targets.boxes, self.targets.object_starts, self.ops)

    def add_op(self, code: Op, *parameters: np.ndarray, rows: np.ndarray | None = None) -> None:
        """Appends an op for the rows, or for all. The parameters are those of these rows."""
        op = np.zeros((len(self), 1, OP_WIDTH), np.float32)
        chosen, values = slice(None) if rows is None else rows, np.column_stack(parameters)
        op[chosen, 0, 0] = code
        op[chosen, 0, 1 : 1 + values.shape[1]] = values
        self.ops = np.concatenate([self.ops, op], axis=1)

    def take_ops(self, chosen: np.ndarray) -> np.ndarray:
        """Removes the ops of the rows where `chosen` is true, and returns them with 0 elsewhere."""
        taken = self.ops * chosen[:, None, None]
        left = self.ops - taken
        self.ops = left[:, left[..., 0].any(axis=0)]
        self.has_moved_targets = True
        return taken


def check_calls(declared: list[Call], found: list[Call]) -> None:
    """Raises if the transforms called other methods than they do for a scene without rows."""
    if declared == found:
        return
    shorter, longer = sorted([declared, found], key=len)
    differing = (call for call, other in zip_longest(longer, shorter) if call != other)
    transform, (method, *_) = next(differing)
    raise ConfigError(
        f"Whether or how {transform} calls {method} depends on its samples or its draws, but all "
        "batches must have one structure. Make the same calls every time, with the same fill, "
        "interpolation and colour op, and choose rows with scene.where in place of an if."
    )
