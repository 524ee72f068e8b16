"""ResNet-18 (He et al.), without its classifier."""

from itertools import pairwise

from torch import Tensor, nn


def resnet18(channels: int, side: int, width: int = 64) -> nn.Sequential:
    """From (n, channels, about `side`, about `side`) to (n, 8 * width).

    The stem shrinks only large images, as is usual for CIFAR-10 (32), STL-10 (96) and ImageNet.
    """
    large = side > 128
    layers = [_normed(channels, width, 7 if large else 3, 2 if large else 1), nn.ReLU(inplace=True)]
    if side > 48:
        layers.append(nn.MaxPool2d(3, 2, 1))
    for before, after in pairwise([width, width, 2 * width, 4 * width, 8 * width]):
        layers += [Residual(before, after), Residual(after, after)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


class Residual(nn.Module):
    """Where it widens, it also halves the image's sides."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = 1 if before == after else 2
        self.branch = nn.Sequential(
            _normed(before, after, 3, stride), nn.ReLU(inplace=True), _normed(after, after, 3, 1)
        )
        self.shortcut = nn.Identity() if before == after else _normed(before, after, 1, stride)

    def forward(self, images: Tensor) -> Tensor:
        summed: Tensor = self.branch(images) + self.shortcut(images)
        return summed.relu_()


def _normed(before: int, after: int, kernel: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after))
