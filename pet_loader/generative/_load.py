"""The transforms that read image files."""

import os
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from dali_pipes.steps import Colour
from pet_loader._base import checks
from pet_loader._cpu.colour import video_luma
from pet_loader._io.images import read_file, read_image, read_size
from pet_loader.engine._recipe import OffFastPath
from pet_loader.errors import ConfigError
from pet_loader.generative._images import (
    PlannedImage,
    copied,
    cropped,
    each_frame,
    first_frame,
    in_one_channel,
    shape_of,
    size_of,
)
from pet_loader.generative._rows import Stored, Varying
from pet_loader.generative._sizes import require_sizes
from pet_loader.openmmlab import BaseTransform
from pet_loader.openmmlab._toolbox import Results, checked, needed, require_local, warn_of_setting


class LoadImageFromFile(BaseTransform):
    """Reads `<key>_path` into `<key>`, as (H, W, C). A list of paths gives a list of frames.

    It also sets `ori_<key>_shape`, `<key>_channel_order` and `<key>_color_type`.

    Args:
        key: The image's name.
        color_type: "color" for 3 channels, "grayscale" for 1, or "unchanged" for the file's own.
        channel_order: "bgr" or "rgb", for "color".
        imdecode_backend: Has no effect.
        use_cache: Has no effect.
        to_float32: Whether to cast the values, without rescaling.
        to_y_channel: Whether to keep only the luma of YCbCr, 16 to 235.
        save_original_img: Whether to keep a copy as `ori_<key>`.
        backend_args: None, as only local files are read.
    """

    def __init__(
        self,
        key: str,
        color_type: str = "color",
        channel_order: str = "bgr",
        imdecode_backend: str | None = None,
        use_cache: bool = False,
        to_float32: bool = False,
        to_y_channel: bool = False,
        save_original_img: bool = False,
        backend_args: Any = None,
    ):
        require_local(self, "backend_args", backend_args)
        colours = checks.choice("color", "grayscale", "unchanged")
        orders = checks.choice("bgr", "rgb", "BGR", "RGB")
        self.key = checked(self, "key", key, checks.text)
        self.color_type = checked(self, "color_type", color_type, colours)
        self.channel_order = checked(self, "channel_order", channel_order, orders)
        self.to_float32 = checked(self, "to_float32", to_float32, checks.boolean)
        self.to_y_channel = checked(self, "to_y_channel", to_y_channel, checks.boolean)
        self.save_original_img = checked(
            self, "save_original_img", save_original_img, checks.boolean
        )
        if self.to_y_channel and color_type == "grayscale":
            raise ConfigError("LoadImageFromFile's to_y_channel needs colour, not grayscale.")
        if channel_order.lower() == "rgb" and color_type == "unchanged":
            problem = "has no effect with color_type unchanged, which gives BGR or BGRA."
            warn_of_setting(self, "channel_order", problem)
        self._bgr = channel_order.lower() == "bgr" or color_type != "color"

    def transform(self, results: Results) -> Results:
        key, paths = self.key, needed(self, results, f"{self.key}_path")
        if isinstance(paths, list | tuple):
            image: Any = list(map(self._read, paths))
            shape = [frame.shape for frame in image]
        else:
            image = self._plan(paths) if isinstance(paths, Varying) else self._read(paths)
            shape = shape_of(image)
        results[key], results[f"ori_{key}_shape"] = image, shape
        results[f"{key}_channel_order"] = self.channel_order
        results[f"{key}_color_type"] = self.color_type
        if self.save_original_img:
            results[f"ori_{key}"] = each_frame(image, copied)
        return results

    def _plan(self, paths: Varying) -> PlannedImage:
        if self.color_type == "unchanged":
            raise OffFastPath(f"LoadImageFromFile loads {self.key} with color_type unchanged")
        if not isinstance(paths, Stored) or not paths.field.holds_paths:
            raise OffFastPath(f"{self.key}_path is not one path for each entry of the dataset")
        names = [os.fspath(paths.field.values[entry]) for entry in paths.entries.tolist()]
        sizes = paths.field.sizes_wh(paths.entries)
        image = PlannedImage(paths=names, source_wh=sizes, size_wh=sizes, bgr=self._bgr)
        if self.color_type == "grayscale":
            image = in_one_channel(image, Colour.OPENCV_GREY)
        elif self.to_y_channel:
            image = in_one_channel(image, Colour.VIDEO_LUMA)
        return replace(image, is_float=self.to_float32)

    def _read(self, path: str | os.PathLike[str]) -> np.ndarray:
        return self._convert(self._load_image(os.fspath(path)))

    def _convert(self, img: np.ndarray) -> np.ndarray:
        pixels = np.atleast_3d(img)
        if self.to_y_channel and pixels.shape[2] > 1:
            pixels = video_luma(pixels[..., 2::-1] if self._bgr else pixels[..., :3])[..., None]
        return pixels.astype(np.float32) if self.to_float32 else pixels

    def _load_image(self, filename: str) -> np.ndarray:
        if self.color_type == "unchanged":
            read_size(filename, exif_orientation=False)  # refuses too many pixels before decoding
            stored = cv2.imdecode(
                np.frombuffer(read_file(filename), np.uint8), cv2.IMREAD_UNCHANGED
            )
            if stored is not None:
                return stored
        pixels = read_image(filename, None, exif_orientation=False)
        if self.color_type == "grayscale":
            return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if self._bgr else pixels


class LoadPairedImageFromFile(LoadImageFromFile):
    """Reads a file that has two images side by side, into `img_<domain_a>` and `img_<domain_b>`.

    Each also gets `_path`, `_ori_shape`, `_channel_order` and `_color_type`. The other arguments
    are those of `LoadImageFromFile`.
    """

    def __init__(
        self,
        key: str,
        domain_a: str = "A",
        domain_b: str = "B",
        color_type: str = "color",
        channel_order: str = "bgr",
        imdecode_backend: str | None = None,
        use_cache: bool = False,
        to_float32: bool = False,
        to_y_channel: bool = False,
        save_original_img: bool = False,
        backend_args: Any = None,
    ):
        super().__init__(
            key,
            color_type,
            channel_order,
            imdecode_backend,
            use_cache,
            to_float32,
            to_y_channel,
            save_original_img,
            backend_args,
        )
        self.domain_a = checked(self, "domain_a", domain_a, checks.text)
        self.domain_b = checked(self, "domain_b", domain_b, checks.text)
        if domain_a == domain_b:
            message = f"domain_a and domain_b must differ, but both are {domain_a!r}."
            raise ConfigError(message, record="domain_b")

    def transform(self, results: Results) -> Results:
        results = super().transform(results)
        pair, path = results[self.key], results[f"{self.key}_path"]
        whole = size_of(first_frame(self.key, pair))
        require_sizes(self, results, [self.key], whole[:, 0] % 2 == 0, "an even width")
        size = whole // (2, 1)
        for side, domain in enumerate((self.domain_a, self.domain_b)):
            key, half = f"img_{domain}", cropped(pair, size * (side, 0), size)
            results[key], results[f"{key}_path"] = half, path
            results[f"{key}_ori_shape"] = shape_of(first_frame(key, half))
            results[f"{key}_channel_order"] = self.channel_order
            results[f"{key}_color_type"] = self.color_type
            if self.save_original_img:
                results[f"ori_{key}"] = each_frame(half, copied)
        return results
