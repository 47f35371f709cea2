"""Forward and reverse generators for a model specification, behind one calling convention."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from keras_in2i.data.spec import Spec
from keras_in2i.networks import fast, paper
from keras_in2i.networks.parts import Parts
from keras_in2i.networks.unit import PRIVATE_BLOCKS, UnitNetworks
from keras_in2i.tensors.holes import Tensor
from keras_in2i.tensors.painting import Palette
from keras_in2i.tensors.resizing import block_mean, frame, resize

NORMED_REACH = 96  # instance norm reaches everywhere; this covers the convolutions that matter


class Generator(keras.layers.Layer):
    """A functional `core`, and the step from its outputs to full-size images.

    Sides must be multiples of `stride`. An input affects outputs up to `reach` pixels away.
    """

    def __init__(
        self,
        core: keras.Model,
        stride: int = 4 * paper.STRIDE,
        reach: int = NORMED_REACH,
        palettes: Sequence[Palette] = (),
    ) -> None:
        super().__init__(dtype="float32")
        self.core, self.stride, self.reach = core, stride, reach
        self.palettes = tuple(palettes)
        self.built = True

    def generate(
        self, images: Sequence[Tensor], shrink: Tensor = None, training: bool = False
    ) -> tuple[list[Tensor], Tensor]:
        """The outputs and the latent code. The core looks at the images reduced by `shrink`."""
        small = [image if shrink is None else block_mean(image, shrink) for image in images]
        *outputs, latent = self.core(small if len(small) > 1 else small[0], training=training)
        if not self.palettes:
            size = frame(images[0])
            return [o if shrink is None else resize(o, *size) for o in outputs], latent
        planes = [plane for image in images for plane in ops.split(image, image.shape[-1], -1)]
        grids = (ops.cast(grid, "float32") for grid in outputs)
        return [
            palette.paint(next(grids) if palette.maps else None, planes, in_gamut=not training)
            for palette in self.palettes
        ], latent


def build_generator(spec: Spec, reverse: bool, policy: str = "float32") -> Generator:
    """The generator from the sources to the target, or the one back."""
    config = spec.config
    if config.traits.family == "unit":
        return Generator(build_unit(spec, policy).path(int(reverse), int(not reverse)))
    parts = Parts(config.seed, policy, "reverse" if reverse else "forward")
    sides = [[branch.channels for branch in spec.branches], [spec.target.channels]]
    inputs, outputs = reversed(sides) if reverse else sides
    if config.arch == "paper":
        blocks = config.reverse_blocks if reverse else config.forward_blocks
        return Generator(paper.paper_generator(inputs, outputs, blocks, config.width, parts))
    levels = config.reverse_levels if reverse else config.levels
    palettes = _reverse_palettes(spec) if reverse else [_forward_palette(spec)]
    counts = [palette.coefficients for palette in palettes if palette.maps]
    flag_holes = spec.drops_sources and not reverse
    core = fast.fast_generator(inputs, counts, levels, config.width, flag_holes, parts)
    return Generator(core, fast.CELL << levels, fast.reach(levels), palettes)


def build_unit(spec: Spec, policy: str) -> UnitNetworks:
    """UNIT's networks; `fast` is the same design, narrower and shallower."""
    config = spec.config
    is_paper = config.arch == "paper"
    width, blocks = (config.width, PRIVATE_BLOCKS) if is_paper else (config.width // 4, 1)
    channels = [spec.branches[0].channels, spec.target.channels]
    return UnitNetworks(channels, width, blocks, Parts(config.seed, policy))


def _forward_palette(spec: Spec) -> Palette:
    guides, bands = sum(branch.channels for branch in spec.branches), spec.target.channels
    alike = [source.name for source in spec.sources if source.channels == bands > 1]
    anchor = spec.config.anchor or next(iter(alike), None)
    first = spec.first_channel(anchor)
    if first is None:
        start = _resemble(guides, bands)
    else:
        count = next(source.channels for source in spec.sources if source.name == anchor)
        start = np.pad(_resemble(count, bands), ((0, 0), (first, guides - first - count)))
    luma = spec.first_channel(spec.config.luma)
    return Palette(guides, start.tolist(), luma_in=luma, guess_luma=spec.drops_sources)


def _reverse_palettes(spec: Spec) -> list[Palette]:
    guides, luma = spec.target.channels, spec.first_channel(spec.config.luma)
    palettes, first = [], 0
    for branch in spec.branches:
        own_luma = luma - first if luma in range(first, first + branch.channels) else None
        palettes.append(Palette(guides, _resemble(guides, branch.channels).tolist(), luma_out=own_luma))
        first += branch.channels
    return palettes


def _resemble(guides: int, bands: int) -> np.ndarray:
    """Start as a copy of the input, which rules out the brightness inversions of CycleGAN."""
    return np.eye(bands) if guides == bands else np.full((bands, guides), 1 / guides)
