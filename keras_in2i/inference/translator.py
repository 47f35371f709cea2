"""A trained translation model: the one inference graph, and scenes of any size through it."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from keras import ops

from keras_in2i.data.dataset import evenly
from keras_in2i.data.modality import Modality, Range, cast
from keras_in2i.data.raster import (
    ImageLike,
    Raster,
    Window,
    masked,
    over_bands,
    spread_windows,
    tile_windows,
)
from keras_in2i.data.scene import ReadOptions, Scene
from keras_in2i.data.spec import Spec
from keras_in2i.errors import UsageError
from keras_in2i.inference.base import Compiled, SensorModel
from keras_in2i.inference.shared_statistics import share_statistics
from keras_in2i.data.tiling import in_order, with_margin
from keras_in2i.networks.generators import Generator, build_generator
from keras_in2i.tensors.fusion import WAVELET_REACH, fuse
from keras_in2i.tensors.holes import Tensor, is_data, keep
from keras_in2i.tensors.layers import register
from keras_in2i.tensors.resizing import block_mean, frame, mirror_pad

MAX_SHRINK = 8
TILE = 1024
Tile = tuple[Window, dict[str, np.ma.MaskedArray]]
_TRACING = threading.Lock()


@register
class Translator(SensorModel):
    """Turns named sensor images into the target modality, or back if `reverse`."""

    def __init__(self, spec: Spec, reverse: bool = False, **kwargs: Any) -> None:
        super().__init__(spec, **kwargs)
        self.reverse = reverse
        self.network = build_generator(spec, reverse)
        self._compiled: Compiled | None = None
        self.built = True

    @property
    def sources(self) -> tuple[Modality, ...]:
        """What the model takes."""
        return (self.spec.target,) if self.reverse else self.spec.sources

    @property
    def targets(self) -> tuple[Modality, ...]:
        """What the model gives."""
        return self.spec.branches if self.reverse else (self.spec.target,)

    @property
    def input_channels(self) -> dict[str, int]:  # type: ignore[override]
        return {source.name: source.channels for source in self.sources}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"reverse": self.reverse}

    def call(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        inputs = self.bind(inputs)
        self.check_inputs(list(inputs))
        first = next(iter(inputs.values()))
        for source in self.sources:
            if source.name not in inputs:
                inputs[source.name] = ops.repeat(first[..., :1] * np.nan, source.channels, -1)
        return self._forward(self.network, inputs, self._shrink(*frame(first)))

    def translate(
        self,
        images: Mapping[str, ImageLike] | None = None,
        /,
        *,
        bands: Mapping[str, Sequence[int]] | None = None,
        nodata: Mapping[str, float] | None = None,
        ranges: Mapping[str, Range] | None = None,
        **named: ImageLike,
    ) -> Any:
        """Translate one scene, given as arrays or paths by name, in raw units.

        Returns (height, width, bands) in the target's dtype, or a dict of those if there are
        several outputs. No-data comes back as NaN in floats, and as a masked array in integers.
        """
        options = ReadOptions(bands or {}, nodata or {}, ranges or {})
        with self.open_scene({**(images or {}), **named}, options) as scene:
            results = self.translate_scene(scene)
        plain = {name: _plain(result) for name, result in results.items()}
        return plain if len(plain) > 1 else plain.popitem()[1]

    def check_inputs(self, names: Sequence[str]) -> None:
        """Refuse unknown inputs, and missing ones unless the model has learned to do without."""
        known = list(self.input_channels)
        optional = self.spec.drops_sources and not self.reverse
        if not names or set(names) - set(known) or (len(names) < len(known) and not optional):
            raise UsageError(
                f"This model takes {'any' if optional else 'all'} of {known}, by name, "
                f"but got {list(names)}."
            )

    def open_scene(self, images: Mapping[str, ImageLike | Raster], options: ReadOptions) -> Scene:
        """Open and check one scene's inputs."""
        self.check_inputs(list(images))
        options.check_names(list(images))
        return Scene(images, self.sources, options)

    def translate_scene(self, scene: Scene, tile: int = TILE) -> dict[str, np.ma.MaskedArray]:
        """The whole result in memory, by output name."""
        results: dict[str, np.ma.MaskedArray] = {}
        for window, parts in self.tiles(scene, tile):
            if window[2:] == scene.shape:
                return parts
            for name, part in parts.items():
                if name not in results:
                    results[name] = np.ma.zeros((*scene.shape, part.shape[-1]), part.dtype)
                results[name][window.slices] = part
        return results

    def tiles(self, scene: Scene, tile: int = TILE) -> Iterator[Tile]:
        """The result piece by piece, with reading and computing running ahead of the caller."""
        shrink, has_norm = int(self._shrink(*scene.shape)), not self.network.palettes
        if scene.shape[0] * scene.shape[1] <= (tile * (min(shrink, 3) if not has_norm else 1)) ** 2:
            yield self._tile(scene, self._graph(), shrink, 0, Window(0, 0, *scene.shape))
            return
        unit = self.network.stride * shrink  # tiles must keep the whole image's grid of cells
        fuses = self.spec.config.traits.fusion == "wavelet"
        margin = -(-(self.network.reach * shrink + WAVELET_REACH * fuses) // unit) * unit
        side = -(-max(tile // 2 if has_norm else tile, margin) // unit) * unit
        graph = self._compile(self._scene_network(scene, shrink)) if has_norm else self._graph()
        work = partial(self._tile, scene, graph, shrink, margin)
        yield from in_order(work, tile_windows(scene.shape, side), 3 if margin < 256 else 2)

    def _shrink(self, height: Tensor, width: Tensor) -> Tensor:
        """The whole factor that brings a scene nearest to the scale that was trained on."""
        scale_to = self.spec.config.scale_to
        if not scale_to:
            return 1
        known = isinstance(height, int) and isinstance(width, int)
        least, most = (min, max) if known else (ops.minimum, ops.maximum)
        return least(most((least(height, width) + scale_to // 2) // scale_to, 1), MAX_SHRINK)

    def _branches(self, inputs: Mapping[str, Tensor], multiple: Tensor) -> list[Tensor]:
        scaled = []
        for source in self.sources:
            raw = mirror_pad(inputs[source.name], multiple)
            scaled.append(keep(ops.clip(source.to_unit(raw), -1.0, 1.0), is_data(raw)))
        return scaled if self.reverse else fuse(scaled, self.spec)

    def _forward(
        self, network: Generator, inputs: Mapping[str, Tensor], shrink: Tensor
    ) -> dict[str, Tensor]:
        height, width = frame(inputs[self.sources[0].name])
        branches = self._branches(inputs, network.stride * shrink)
        outputs, _ = network.generate(branches, shrink if self.spec.config.scale_to else None)
        return {
            target.name: target.to_raw(ops.clip(output[:, :height, :width], -1.0, 1.0))
            for target, output in zip(self.targets, outputs, strict=True)
        }

    def _compile(self, network: Generator) -> Callable[[Mapping[str, np.ndarray], int], Any]:
        shapes = {name: (1, None, None, count) for name, count in self.input_channels.items()}

        def forward(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
            # The factor travels as a length, which is open in TensorFlow and static in JAX.
            return self._forward(network, inputs, ops.shape(inputs[""])[0])

        compiled = Compiled(forward, shapes | {"": (None,)}, network)
        return lambda inputs, shrink: compiled({**inputs, "": np.zeros(shrink, np.float32)})

    def _graph(self) -> Any:
        with _TRACING:
            self._compiled = self._compiled or self._compile(self.network)  # type: ignore[assignment]
        return self._compiled

    def _read(self, scene: Scene, window: Window) -> tuple[dict[str, np.ndarray], Any]:
        """A batch of one with every input, and where any of the given ones has no data."""
        given = scene.read(window, list(self.input_channels))
        holes = [over_bands(np.logical_or, np.isnan(x)) for x in given.values() if np.isnan(x.min())]
        for name, count in self.input_channels.items():
            if name not in given:
                given[name] = np.full((window.height, window.width, count), np.nan, np.float32)
        return {name: x[None] for name, x in given.items()}, np.logical_or.reduce(holes)

    def _tile(self, scene: Scene, graph: Any, shrink: int, margin: int, window: Window) -> Tile:
        outer, inner = with_margin(window, margin, scene.shape)
        inputs, holes = self._read(scene, outer)
        holes = holes[inner.slices] if np.ndim(holes) else holes
        if np.all(holes):
            outputs = {t.name: np.zeros((*window[2:], t.channels), np.float32) for t in self.targets}
        else:
            outputs = {name: x[0][inner.slices] for name, x in graph(inputs, shrink).items()}
        return window, {t.name: masked(cast(outputs[t.name], t.dtype), holes) for t in self.targets}

    def _scene_network(self, scene: Scene, shrink: int) -> Generator:
        """The network with its norms fixed on windows from all over the scene."""
        side = min(128 * shrink, *scene.shape)
        windows = [
            window
            for strip in spread_windows(scene.shape, side, 8)
            for part in tile_windows(strip[2:], side)
            if (window := Window(strip.top + part.top, strip.left + part.left, *part[2:]))[2:] == (side, side)
        ]
        read = [self._read(scene, window) for window in windows]
        samples = evenly([inputs for inputs, holes in read if np.mean(holes) < 0.5], 32) or [read[0][0]]
        batch = {name: np.concatenate([each[name] for each in samples]) for name in samples[0]}
        tensors = {name: ops.convert_to_tensor(values) for name, values in batch.items()}
        branches = self._branches(tensors, self.network.stride * shrink)
        return share_statistics(self.network, [block_mean(branch, shrink) for branch in branches])


def _plain(image: np.ma.MaskedArray) -> np.ndarray:
    if image.dtype.kind == "f":
        return image.filled(np.nan)
    return image if np.ma.is_masked(image) else image.data
