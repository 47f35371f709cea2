"""A trained registration model, and the result of using it."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np
from keras import ops

from keras_in2i.data.pairing import PathLike
from keras_in2i.data.pictures import overlay
from keras_in2i.data.raster import ImageLike, Raster, open_raster
from keras_in2i.data.resampling import overview
from keras_in2i.data.scene import ReadOptions
from keras_in2i.data.spec import Spec
from keras_in2i.data.transform import Interpolation, Kind, Transform, WarpedRaster
from keras_in2i.errors import UsageError
from keras_in2i.inference.base import Compiled, SensorModel
from keras_in2i.networks.aligner import cells_to_nodes
from keras_in2i.networks.match import Matcher
from keras_in2i.networks.nemar import FieldNetwork
from keras_in2i.tensors.holes import Tensor, fill, keep, standardise, valid_pixels
from keras_in2i.tensors.layers import register
from keras_in2i.tensors.resizing import block_mean, frame, mix_axes, resize, steps, tent_weights
from keras_in2i.tensors.warp import pixel_grid, warp

RELIABLE = 0.3  # the confidence below which a pair is flagged
OVERVIEW_SIDE = 2048
_TRACING = threading.Lock()


@dataclass(frozen=True, eq=False)
class Registration:
    """The alignment of one pair."""

    transform: Transform
    confidence: float
    moving: np.ma.MaskedArray
    fixed: np.ma.MaskedArray
    _is_flat: bool  # whether moving came without a band axis

    @property
    def reliable(self) -> bool:
        """False if the images did not agree well enough for the result to be trusted."""
        return self.confidence >= RELIABLE

    @property
    def image(self) -> np.ndarray:
        """The moving image on the fixed image's grid, in its own dtype; zero where not `valid`."""
        return self._warped.data[..., 0] if self._is_flat else self._warped.data

    @property
    def valid(self) -> np.ndarray:
        """False where the source of a pixel lies outside the moving image, or is no-data."""
        return ~np.ma.getmaskarray(self._warped)[..., 0]

    @cached_property
    def field(self) -> np.ndarray:
        """`field[y, x] = (dx, dy)`: fixed (x, y) shows what moving shows at (x + dx, y + dy)."""
        return self.transform.field()

    def warp(self, image: ImageLike, interpolation: Interpolation = "bilinear") -> np.ndarray:
        """Apply the field to anything that is aligned with the moving image."""
        return self.transform.warp(image, interpolation)

    def overlay(self) -> np.ndarray:
        """A before-and-after picture."""
        return overlay(open_raster(self.moving), open_raster(self.fixed), self.transform)

    @cached_property
    def _warped(self) -> np.ma.MaskedArray:
        return self.transform.resample(open_raster(self.moving), "bilinear")


@register
class Registrar(SensorModel):
    """Aligns a moving image with a fixed one. Both may have any size, dtype and range."""

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        is_match = spec.config.traits.family == "match"
        self.network = Matcher(spec.config) if is_match else FieldNetwork(spec)
        self._compiled: Compiled | None = None
        self.built = True

    @property
    def input_channels(self) -> dict[str, int]:  # type: ignore[override]
        return {"moving": self.spec.sources[0].channels, "fixed": self.spec.target.channels}

    def call(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        inputs = self.bind(inputs)
        estimate = self._estimate(inputs)
        nodes, moving = estimate["nodes"], inputs["moving"]
        fixed_size, moving_size = (
            ops.cast(ops.stack(frame(inputs[name])[::-1]), "float32") for name in ("fixed", "moving")
        )
        count, (height, width) = nodes.shape[1], frame(inputs["fixed"])
        down, across = (
            tent_weights((steps(length) + 0.5) * ((count - 1) / fixed_size[axis]), count)
            for axis, length in ((1, height), (0, width))
        )
        stretch = (pixel_grid(height, width) + 0.5) * (moving_size / fixed_size - 1)
        field = mix_axes(nodes * (moving_size / 2), down, across) + stretch
        image, _ = warp(fill(moving), field)
        return {"image": image, "field": field, "confidence": estimate["confidence"]}

    def register(
        self,
        moving: ImageLike,
        fixed: ImageLike,
        *,
        transform: Kind = "dense",
        initial: Transform | PathLike | np.ndarray | None = None,
        bands: Mapping[str, Sequence[int]] | None = None,
        nodata: Mapping[str, float] | None = None,
    ) -> Registration:
        """Align one pair of arrays or paths.

        `initial` is a rough transform to start from: a `Transform`, its file, or a 3x3 matrix from
        fixed to moving pixels. `bands` and `nodata` are keyed by "moving" and "fixed".
        """
        options = ReadOptions(bands or {}, nodata or {})
        options.check_names(["moving", "fixed"])
        with options.open("moving", moving) as first, options.open("fixed", fixed) as second:
            found, confidence = self.estimate(first, second, transform, initial)
            pixels = first.read().copy()  # the result must outlive a camera's reused buffer
            is_flat = pixels.shape[-1] == 1 and np.ndim(moving) != 3  # type: ignore[arg-type]
            return Registration(found, confidence, pixels, second.read().copy(), is_flat)

    def estimate(
        self,
        moving: Raster,
        fixed: Raster,
        kind: Kind = "dense",
        initial: Transform | PathLike | np.ndarray | None = None,
    ) -> tuple[Transform, float]:
        """The transform and its confidence, in memory that does not grow with the images."""
        if kind not in get_args(Kind):
            raise UsageError(f"transform must be one of {get_args(Kind)}, not {kind!r}.")
        start = None if initial is None else Transform.of(initial, fixed.shape, moving.shape)
        seen = WarpedRaster(moving, start) if start else moving
        inputs = {
            name: _with_bands(overview(raster, OVERVIEW_SIDE), count, np)[None]
            for name, raster, count in zip(
                ("moving", "fixed"), (seen, fixed), self.network.channels, strict=True
            )
        }
        result = self._graph()(inputs)
        found = rest = Transform(result["nodes"][0].astype(float), fixed.shape, seen.shape)
        if start:
            found = Transform.from_function(
                lambda points: start.to_moving(rest.to_moving(points)), fixed.shape, moving.shape
            )
        return found.restricted(kind), float(result["confidence"][0])

    def _graph(self) -> Compiled:
        with _TRACING:
            if self._compiled is None:
                moving, fixed = ((1, None, None, count) for count in self.network.channels)
                self._compiled = Compiled(self._estimate, {"moving": moving, "fixed": fixed}, self)
        return self._compiled

    def _estimate(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        side, small, aspects = self.network.side, {}, {}
        for name, count in zip(("moving", "fixed"), self.network.channels, strict=True):
            image = _with_bands(inputs[name], count, ops)
            height, width = frame(image)
            aspects[name] = ops.cast(width, "float32") / ops.cast(height, "float32")
            weight = ops.cast(valid_pixels(image), "float32")
            # Sampling at twice the size and averaging is an antialiasing that TFLite has.
            total, share = (
                block_mean(resize(x, 2 * side, 2 * side), 2) for x in (fill(image), weight)
            )
            small[name] = standardise(keep(total / ops.maximum(share, 0.5), share >= 0.5))
        offsets, confidence = self.network.estimate(
            small["moving"], small["fixed"], (aspects["fixed"], aspects["moving"])
        )
        return {"nodes": cells_to_nodes(offsets), "confidence": confidence}


def _with_bands(image: Any, count: int, library: Any) -> Any:
    """`image` with `count` bands: as it is, or else its mean band, repeated."""
    if image.shape[-1] == count:
        return image
    average = np.full((image.shape[-1], count), 1 / image.shape[-1], np.float32)
    return library.matmul(image, average)
