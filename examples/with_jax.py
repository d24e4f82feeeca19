"""Trains a linear classifier with JAX, on the NumPy batches of `forebay.DataLoader`.

    python examples/with_jax.py [FOLDER]

FOLDER has a folder of images for each class. Without it, the images are made up.
"""

import sys
from typing import Any

import forebay as fb
import jax
import jax.numpy as jnp
import numpy as np
from forebay import vision as V

SIDE = 16


def made_up() -> fb.Dataset:
    """Noise, in which the class is the colour that is brighter."""
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    images = rng.integers(0, 200, (600, 32, 32, 3)) + 50 * np.eye(3, dtype=int)[labels, None, None]
    return fb.from_arrays(image=images.astype(np.uint8), label=labels)


def scores(weights: Any, images: Any) -> Any:
    return images.reshape(len(images), -1) @ weights


def loss(weights: Any, images: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(scores(weights, images)), labels[:, None], 1).mean()


def main() -> None:
    ds = fb.open(sys.argv[1]) if len(sys.argv) > 1 else made_up()
    ds = ds.map(V.Resize((SIDE, SIDE)), V.ToTensor(), V.Normalize(0.5, 0.25)).tuples("image", "label")
    train, test = ds.split([0.8, 0.2])
    weights, gradient = jnp.zeros((3 * SIDE * SIDE, int(ds.array("label").max()) + 1)), jax.jit(jax.grad(loss))
    # With drop_last, all batches have one shape, and so the step is compiled once.
    loader = fb.DataLoader(train, min(32, len(train)), shuffle=True, drop_last=True)
    for _ in range(3):
        for images, labels in loader:
            weights -= 0.01 * gradient(weights, images, labels)
    right = sum(int((scores(weights, images).argmax(1) == labels).sum()) for images, labels in fb.DataLoader(test, 256))
    print(f"accuracy {right / len(test):.0%}")


if __name__ == "__main__":
    main()
