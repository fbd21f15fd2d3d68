"""One picture of a contact sheet, with ways to draw targets on it, and the sheet itself."""

import colorsys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from pet_loader.errors import printable

Colour = tuple[int, ...]
Coordinates = Sequence[float] | np.ndarray

WHITE, PAPER = (255, 255, 255), (24, 24, 28)
LEFT, RIGHT = (255, 160, 0), (0, 200, 255)
# Neighbouring labels get distant hues.
PALETTE = np.array(
    [
        [round(255 * part) for part in colorsys.hsv_to_rgb(i * 0.618 + 0.14, 0.8 - i % 3 * 0.15, 1)]
        for i in range(256)
    ],
    np.uint8,
)

_GAP, _TEXT_SIZE, _LINE = 6, 12, 17
_WIDEST = 4  # a tile is at most this many times as wide as its nominal height
_SHEET_WIDTH = 6.2  # likewise


def colour_of(label: int) -> Colour:
    """Returns the colour of a class or an object."""
    return tuple(PALETTE[label % len(PALETTE)].tolist())


def from_planes(planes: torch.Tensor, *, bgr: bool) -> np.ndarray:
    """Returns a (C, H, W) tensor of levels as (H, W, 3) RGB. Fewer than 3 channels are grey."""
    chosen = [2, 1, 0] if bgr else [0, 1, 2]
    if len(planes) < 3:
        chosen = [0, 0, 0]
    return planes.cpu().float().numpy()[chosen].transpose(1, 2, 0)


class Tile:
    """A picture scaled to the sheet's height. All coordinates are the unscaled picture's.

    Args:
        pixels: (H, W, 3) RGB levels.
        height: The height on the sheet.
        caption: The line beneath it.
    """

    def __init__(self, pixels: np.ndarray, height: int, caption: str = ""):
        source_hw = np.array(pixels.shape[:2])
        zoom = min(height / source_hw[0], _WIDEST * height / source_hw[1])
        size_wh = np.maximum(np.rint(source_hw[::-1] * zoom), 1).astype(int)
        self.caption = caption
        self._zoom = size_wh / source_hw[::-1]
        resample = Image.Resampling.NEAREST if zoom > 3 else Image.Resampling.BILINEAR
        levels = np.clip(np.rint(pixels), 0, 255).astype(np.uint8)
        self.image = Image.fromarray(levels).resize(tuple(size_wh.tolist()), resample)
        self._draw = ImageDraw.Draw(self.image)

    def tint(self, weights: np.ndarray, colour: Any, box: Coordinates | None = None) -> None:
        """Blends in a colour, or (h, w, 3) colours, by (h, w) weights in 0..1.

        The weights are stretched over the xyxy `box`, or else over the whole picture.
        """
        left, top, right, bottom = (0, 0, *self.image.size) if box is None else self._pixels(box)
        size = max(right - left, 1), max(bottom - top, 1)
        layer = np.empty((*weights.shape, 4), np.uint8)
        layer[..., :3], layer[..., 3] = colour, np.clip(weights, 0, 1) * 255
        stretched = Image.fromarray(cv2.resize(layer, size, interpolation=cv2.INTER_NEAREST_EXACT))
        self.image.paste(stretched.convert("RGB"), (left, top), stretched.getchannel("A"))

    def labels(self, labels: np.ndarray, blank: int, box: Coordinates | None = None) -> None:
        """Tints each label of an (h, w) map of 0..255 in its colour, except `blank`."""
        self.tint(0.6 * (labels != blank), PALETTE[labels], box)

    def box(self, xyxy: Coordinates, colour: Colour, name: str = "") -> None:
        """Draws a box, with a name at its top left corner."""
        left, top, right, bottom = self._pixels(xyxy)
        corners = left, top, max(right - 1, left), max(bottom - 1, top)
        self._draw.rectangle(corners, outline=colour, width=2)
        if name:
            self.tag(xyxy[:2], colour, name, above=True)

    def tag(self, xy: Coordinates, colour: Colour, name: str, *, above: bool = False) -> None:
        """Writes a name on a patch of colour: centred on a point, or `above` and right of it."""
        name = _fitted(name, self.image.width - 4)
        size = np.array([_font().getlength(name) + 4, _TEXT_SIZE + 2])
        corner = np.array(self._pixels(xy)) - size * ((0, 1) if above else 0.5)
        left, top = np.clip(corner, 0, np.maximum(self.image.size - size, 0)).tolist()
        self._draw.rectangle((left, top, left + size[0], top + size[1]), colour)
        self._draw.text((left + 2, top), name, PAPER, _font())

    def dot(self, xy: Coordinates, colour: Colour, radius: float = 2.5) -> None:
        """Marks a point."""
        x, y = (self._zoom * xy).tolist()
        self._draw.ellipse((x - radius, y - radius, x + radius, y + radius), colour, PAPER)

    def line(self, start: Coordinates, end: Coordinates, colour: Colour) -> None:
        """Joins two points."""
        self._draw.line([*self._pixels(start), *self._pixels(end)], colour, 1)

    def beside(self, other: "Tile", caption: str = "") -> "Tile":
        """Returns one tile of this and another, side by side."""
        width, height = self.image.width + 2, max(self.image.height, other.image.height)
        both = Image.new("RGB", (width + other.image.width, height), PAPER)
        both.paste(self.image)
        both.paste(other.image, (width, 0))
        return Tile(np.asarray(both), height, caption)

    def _pixels(self, coordinates: Coordinates) -> list[int]:
        scaled = np.reshape(coordinates, (-1, 2)) * self._zoom
        return np.rint(np.clip(scaled, -(2**15), 2**15)).astype(int).ravel().tolist()


def contact_sheet(tiles: Iterable[Tile], title: str, height: int) -> Image.Image:
    """Returns the tiles in rows under a title. `height` is theirs."""
    placed, x, y = [], _GAP, _GAP + _LINE
    for tile in tiles:
        if x > _GAP and x + tile.image.width > _SHEET_WIDTH * height:
            x, y = _GAP, y + height + _LINE + _GAP
        placed.append((tile, x, y))
        x += tile.image.width + _GAP
    width = max(x + tile.image.width for tile, x, _ in placed) + _GAP
    sheet = Image.new("RGB", (width, y + height + _LINE + _GAP), PAPER)
    draw = ImageDraw.Draw(sheet)
    draw.text((_GAP, _GAP // 2), _fitted(title, width - 2 * _GAP), WHITE, _font())
    for tile, x, y in placed:
        sheet.paste(tile.image, (x, y))
        caption = _fitted(tile.caption, tile.image.width)
        draw.text((x, y + tile.image.height + 1), caption, (200, 200, 200), _font())
    return sheet


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(_TEXT_SIZE)


def _fitted(text: str, width: float) -> str:
    """Returns the text, cut short to fit."""
    shown = text = printable(text)[:200]
    while text and _font().getlength(shown) > width:
        text = text[:-1]
        shown = f"{text}..."
    return shown
