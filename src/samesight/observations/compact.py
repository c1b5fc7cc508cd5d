"""Storing float images as bytes, when that loses nothing."""

import numpy as np
from numpy.typing import NDArray

from samesight.specs import Observations

_BLOCK = 1 << 15  # Values at a time: few enough to stay in the cache, and to give up early.


def to_bytes(images: Observations) -> NDArray[np.uint8] | None:
    """Return bytes with the same memory layout that `as_floats` turns back into these values, or None."""
    if images.dtype == np.uint8:
        return images
    compact = np.empty_like(images, np.uint8)
    axes = np.argsort(compact.strides)[::-1]
    source, target = images.transpose(axes).reshape(-1), compact.transpose(axes).reshape(-1)
    scratch = np.empty(min(_BLOCK, source.size), np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, source.size, _BLOCK):
            values, packed = source[start : start + _BLOCK], target[start : start + _BLOCK]
            # For every byte b, float32(b) / 255 * 255 is b again, so truncating is enough.
            scaled = np.multiply(values, np.float32(255), out=scratch[: len(values)])
            np.copyto(packed, scaled, casting="unsafe")
            np.copyto(scaled, packed)
            scaled /= np.float32(255)
            if not (scaled == values).all():
                return None
    return compact
