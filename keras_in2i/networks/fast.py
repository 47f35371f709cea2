"""Our generator: the paper's shape, small, and free of image statistics so that tiles join."""

import keras

from keras_in2i.networks.parts import Parts, image_inputs
from keras_in2i.tensors.holes import Tensor
from keras_in2i.tensors.layers import FillHoles, PixelNorm, ResizeLike

CELL = 4  # pixels on a side of one coefficient cell


def reach(levels: int) -> int:
    """A bound on how many pixels away an input can still affect an output."""
    return 6 * (CELL << levels) if levels else 2 * CELL


def fast_generator(
    inputs: list[int], outputs: list[int], levels: int, width: int, flag_holes: bool, parts: Parts
) -> keras.Model:
    """N images in; M grids of `outputs` coefficients and the latent code out.

    With no `levels` it sees each cell's mean colour and nothing else.
    """
    images = image_inputs(inputs)
    branches = []
    for index, image in enumerate(images):
        x = FillHoles(flag_holes)(image)
        if not levels:
            x = keras.layers.AveragePooling2D(CELL, dtype="float32")(x)
        cell = CELL if levels else 1
        x = parts.conv(x, f"branch{index}_stem", width * 3 // 4, cell, cell)
        branches.append(parts.conv(x, f"branch{index}_mix", width * 3 // 4, 1))
    x = parts.conv(parts.concatenate(branches), "fusion", width, 3 if levels else 1)
    x = u_net(x, "encoder", [width * (level + 3) // 2 for level in range(levels)], parts)[0]
    latent = PixelNorm(dtype=parts.policy)(parts.conv(x, "latent", width, 1, activation=None))
    grids = []
    for index, count in enumerate(outputs):
        x = parts.conv(latent, f"head{index}_mix", width, 1)
        grids.append(parts.conv(x, f"head{index}_out", count, 1, activation=None, gain=1e-4))
    return keras.Model(images, [*grids, latent], name="fast_generator")


def u_net(x: Tensor, name: str, widths: list[int], parts: Parts) -> list[Tensor]:
    """Halve once for each width and come back up. Returns every level, finest first."""
    if not widths:
        return [x]
    down = parts.conv(x, f"{name}{len(widths)}_down", widths[0], 3, 2)
    down = parts.conv(down, f"{name}{len(widths)}_conv", widths[0])
    coarser = u_net(down, name, widths[1:], parts)
    up = parts.conv(coarser[0], f"{name}{len(widths)}_thin", x.shape[-1], 1, activation=None, gain=1)
    up = parts.add(x, ResizeLike(dtype=parts.policy)(up, x))
    return [parts.conv(up, f"{name}{len(widths)}_up", x.shape[-1], gain=1), *coarser]
