"""Eight-bit pictures for people to look at."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image, ImageDraw

from keras_in2i.data.modality import Modality
from keras_in2i.data.raster import ImageLike, Raster, Window, open_raster
from keras_in2i.data.resampling import overview, resize
from keras_in2i.data.scene import ReadOptions, Scene
from keras_in2i.data.transform import Transform

NO_DATA_COLOUR = (255, 0, 255)
LABEL_HEIGHT = 18


def displayable(image: np.ndarray, modality: Modality) -> np.ndarray:
    """Raw float values as RGB on the modality's own range, with no-data in magenta."""
    bands = image[..., :3] if image.shape[-1] >= 3 else image[..., [0, 0, 0]]
    levels = np.clip(np.rint((modality.to_unit(bands) + 1) * 127.5), 0, 255)
    return np.where(np.isnan(levels), NO_DATA_COLOUR, levels).astype(np.uint8)


def scene_sample(
    images: Mapping[str, ImageLike],
    modalities: Sequence[Modality],
    options: ReadOptions,
    whole: bool,
) -> dict[str, np.ndarray]:
    """A small view of a scene: its middle at full detail or, if `whole`, all of it, reduced."""
    with Scene(images, modalities, options, check_units=False) as scene:
        height, width = (min(side, 8192 if whole else 512) for side in scene.shape)
        middle = Window(
            (scene.shape[0] - height) // 2, (scene.shape[1] - width) // 2, height, width
        )
        scale = min(1, 512 / max(height, width))
        shape = (max(1, round(height * scale)), max(1, round(width * scale)))
        return {name: resize(image, shape) for name, image in scene.read(middle).items()}


def contact_sheet(
    titles: Sequence[str], rows: Sequence[Sequence[np.ndarray]], cell: int = 192
) -> Image.Image:
    """A grid of RGB pictures under column titles, each `cell` pixels wide."""
    heights = [min(2 * cell, max(1, cell * row[0].shape[0] // row[0].shape[1])) for row in rows]
    size = (len(titles) * (cell + 2), LABEL_HEIGHT + sum(heights) + 2 * len(rows))
    sheet, top = Image.new("RGB", size, "white"), LABEL_HEIGHT
    for column, title in enumerate(titles):
        ImageDraw.Draw(sheet).text((column * (cell + 2) + 2, 2), title, "black", font_size=12)
    for row, height in zip(rows, heights, strict=True):
        for column, picture in enumerate(row):
            sheet.paste(Image.fromarray(picture).resize((cell, height)), (column * (cell + 2), top))
        top += height + 2
    return sheet


def overlay(moving: Raster, fixed: Raster, transform: Transform) -> np.ndarray:
    """Before and after, side by side: fixed in green, moving in magenta."""
    first, second = (_stretched(overview(raster, 1024)) for raster in (moving, fixed))
    shape = second.shape[:2]
    small = Transform(transform.offsets, shape, first.shape[:2])
    after = small.resample(open_raster(first), "bilinear").data
    panels = [np.concatenate([m, second, m], -1) for m in (resize(first, shape), after)]
    pictures = [np.rint(panel * 255).astype(np.uint8) for panel in panels]
    return np.asarray(contact_sheet(["before", "after"], [pictures], max(shape[1], 64)))


def _stretched(image: np.ndarray) -> np.ndarray:
    grey = image.mean(-1, keepdims=True)
    values = grey[np.isfinite(grey)]
    low, high = np.percentile(values, [1, 99]) if values.size else (0, 1)
    return np.nan_to_num((grey - low) / (high - low or 1)).clip(0, 1).astype(np.float32)
