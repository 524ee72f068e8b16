"""SimCLR's augmentations on a whole batch, with other random choices for each image.

Images are (n, channels, height, width), from 0 to 1. Draws come from torch's global generator.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from dclk_runtime.devices import to_device_of

_LUMA = (0.299, 0.587, 0.114)
_SMALLEST_BLURRED = 64  # pixels on a side


def augment(images: Tensor) -> Tensor:
    images = _jitter(_crop_and_flip(images))
    images = torch.where(_chance(images, 0.2), _grey(images), images)
    return _blur(images) if min(images.shape[2:]) >= _SMALLEST_BLURRED else images


def _crop_and_flip(images: Tensor) -> Tensor:
    """A fifth to all of the area, with sides as 3:4 to 4:3, stretched to the full size."""
    area = _uniform(images, 0.2, 1)
    aspect = _uniform(images, -1, 1).mul(math.log(4 / 3)).exp()
    width = (area * aspect).sqrt().clamp(max=1)
    height = (area / aspect).sqrt().clamp(max=1)
    x = (1 - width) * _uniform(images, -1, 1)
    y = (1 - height) * _uniform(images, -1, 1)
    width = torch.where(_chance(images, 0.5), -width, width)
    zero = torch.zeros_like(x)
    maps = torch.cat([width, zero, x, zero, height, y], 1).view(-1, 2, 3)
    grid = functional.affine_grid(maps, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _jitter(images: Tensor) -> Tensor:
    """Brightness and contrast, and for three channels saturation and hue, in 8 images of 10."""
    changed = (images * _uniform(images, 0.6, 1.4)).clamp(0, 1)
    mean = _grey(changed).mean((1, 2, 3), keepdim=True)
    changed = mean.lerp(changed, _uniform(images, 0.6, 1.4)).clamp(0, 1)
    if images.shape[1] == 3:
        changed = _grey(changed).lerp(changed, _uniform(images, 0.6, 1.4))
        # Hue is a turn about the grey axis, by Rodrigues' formula.
        angle = 2 * math.pi * _uniform(images, -0.1, 0.1)
        axis = changed.mean(1, keepdim=True)
        across = (changed.roll(1, 1) - changed.roll(-1, 1)) / math.sqrt(3)
        changed = (axis + (changed - axis) * angle.cos() + across * angle.sin()).clamp(0, 1)
    return torch.where(_chance(images, 0.8), changed, images)


def _blur(images: Tensor) -> Tensor:
    """Half of the images, by a Gaussian of 0.1 to 2 pixels."""
    n, channels, *sides = images.shape
    offsets = torch.arange(-4, 5, device=images.device, dtype=images.dtype)
    kernels = (-0.5 * (offsets / _uniform(images, 0.1, 2)).square()).softmax(3)
    kernels = kernels.repeat_interleave(channels, 0)
    blurred = functional.pad(images, (4, 4, 4, 4), mode="reflect").flatten(0, 1)[None]
    for kernel in (kernels, kernels.mT):
        blurred = functional.conv2d(blurred, kernel, groups=n * channels)
    return torch.where(_chance(images, 0.5), blurred.reshape(n, channels, *sides), images)


def _grey(images: Tensor) -> Tensor:
    """Channels that are not red, green and blue are left as they are."""
    if images.shape[1] != 3:
        return images
    return (images * to_device_of(_LUMA, images)[:, None, None]).sum(1, keepdim=True)


def _uniform(images: Tensor, low: float, high: float) -> Tensor:
    return images.new_empty(len(images), 1, 1, 1).uniform_(low, high)


def _chance(images: Tensor, share: float) -> Tensor:
    return _uniform(images, 0, 1) < share
