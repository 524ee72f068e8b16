"""Whether a short SimCLR run learns, on CIFAR-10's training images.

Purity is the share of each image's 20 mined neighbours that have its class. The defaults suit a
CPU: few images, few epochs, and a ResNet-18 of a quarter of the usual width.
"""

import time

import numpy as np
from sklearn.neighbors import NearestNeighbors

import dclk
from benchmarks import experiment
from dclk.cli.output import table


def main() -> None:
    parser = experiment.options(__doc__, saves=False)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--epochs", type=int, default=15)
    parser.add_argument("--width", type=int, default=16)
    options = parser.parse_args()
    data = experiment.load("cifar10-images", options.data)
    X = data.X[: options.images]
    y = data.y[: options.images]
    pixels = X.reshape(len(X), -1).astype(np.float32)

    def mined(rows: np.ndarray, epochs: int) -> np.ndarray:
        model = dclk.SCANLK(1, backbone_width=options.width, pretrain_epochs=epochs, max_epochs=0)
        model.set_params(random_state=0)
        return model.fit(rows).neighbours_

    rows = []
    for name, find in {
        "raw pixels, by distance": lambda: NearestNeighbors().fit(pixels).kneighbors(None, 20)[1],
        "raw pixels, by angle": lambda: mined(pixels, 0),
        "untrained network": lambda: mined(X, 0),
        f"SimCLR, {options.epochs} epochs": lambda: mined(X, options.epochs),
    }.items():
        started = time.perf_counter()
        purity = 100 * np.mean(y[find()] == y[:, None])  # type: ignore[no-untyped-call]
        rows.append((name, f"{purity:.1f}", round(time.perf_counter() - started)))
    print(table(("neighbours in", "purity %", "seconds"), rows))


if __name__ == "__main__":
    main()
