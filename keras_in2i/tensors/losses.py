"""Loss terms. All are float32, and none counts a no-data pixel."""

from keras import ops

from keras_in2i.tensors.holes import Tensor, fill, valid_pixels, weighted_mean
from keras_in2i.tensors.resizing import box_blur, frame, resize


def l1(first: Tensor, second: Tensor) -> Tensor:
    """Mean absolute difference over the pixels that both hold."""
    difference = ops.cast(first, "float32") - ops.cast(second, "float32")
    return weighted_mean(ops.abs(fill(difference)), valid_pixels(difference))


def least_squares(scores: Tensor, is_real: bool) -> Tensor:
    """The LSGAN loss of each patch."""
    return ops.square(scores - float(is_real))


def cross_entropy(scores: Tensor, is_real: bool) -> Tensor:
    """The logistic GAN loss of each patch."""
    return ops.softplus(-scores if is_real else scores)


def patch_mean(patch_losses: Tensor, valid: Tensor) -> Tensor:
    """The mean over the patches whose centres hold data."""
    return weighted_mean(patch_losses, resize(ops.cast(valid, "float32"), *frame(patch_losses)))


def roughness(field: Tensor, image: Tensor, alpha: float) -> Tensor:
    """NeMAR's smoothness term over four neighbours, forgiven across the edges of `image`."""
    image = ops.stop_gradient(image)
    whole, head, tail = slice(None), slice(None, -1), slice(1, None)
    total = 0.0
    for here, there in (
        ((whole, head, whole), (whole, tail, whole)),
        ((whole, whole, head), (whole, whole, tail)),
        ((whole, head, head), (whole, tail, tail)),
        ((whole, head, tail), (whole, tail, head)),
    ):
        weight = ops.mean(ops.exp(-alpha * ops.abs(image[here] - image[there])), -1, keepdims=True)
        total = total + ops.mean(weight * ops.abs(field[here] - field[there]))
    return total


def ncc(first: Tensor, second: Tensor, window: int = 9) -> Tensor:
    """One minus the local squared correlation of two images' brightness."""
    valid = valid_pixels(first, second)
    weight = ops.cast(valid, "float32")
    a, b = (ops.mean(fill(image), axis=-1, keepdims=True) * weight for image in (first, second))
    sums = box_blur(ops.concatenate([a, b, a * a, b * b, a * b], axis=-1), window)
    means = sums / ops.maximum(box_blur(weight, window), 1e-3)
    mean_a, mean_b, aa, bb, ab = ops.split(means, 5, axis=-1)
    spread = (aa - mean_a * mean_a) * (bb - mean_b * mean_b)
    return weighted_mean(1 - ops.square(ab - mean_a * mean_b) / (spread + 1e-5), valid)
