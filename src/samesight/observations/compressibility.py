"""How many bits a simple adaptive coder would spend on a set of pictures."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from samesight.specs import Floats

Symbols = NDArray[np.uint8]
"""Values reduced to a few levels. 0 is the commonest: the background."""

_LEVELS = 8


def to_symbols(values: Floats) -> tuple[Symbols, int]:
    """Return a symbol for each value, and how many there are. Few distinct values keep theirs; more are binned."""
    distinct = np.unique(values).astype(np.float64)
    edges = distinct[1:] if len(distinct) <= _LEVELS else np.linspace(distinct[0], distinct[-1], _LEVELS + 1)[1:-1]
    levels = np.zeros(values.shape, np.uint8)
    for edge in edges:
        levels += values >= edge
    alphabet = len(edges) + 1
    background = int(np.bincount(levels.ravel()).argmax())
    return (levels + np.uint8(alphabet - background)) % np.uint8(alphabet), alphabet


def coding_cost(symbols: Symbols, alphabet: int) -> float:
    """Return the bits for [frames, channel, y, x], each channel being predicted from the context that suits it best.

    The coder gives a symbol the probability (seen in this context + 1 / alphabet) / (context seen + 1). The product
    of those depends only on the final counts, so no cell has to be visited in turn.
    """
    channels = symbols.shape[1]
    seen = np.arange(symbols.size // channels)
    context_bits = np.append(0, np.log2(seen + 1).cumsum())
    symbol_bits = np.append(0, np.log2(seen + 1 / alphabet).cumsum())
    channel = np.arange(channels)[:, None, None]
    costs = []
    for context in _contexts(symbols):
        cells = context * _LEVELS + symbols
        span = (int(context.max()) + 1) * _LEVELS
        counts = np.bincount((cells + channel * span).ravel(), minlength=channels * span).reshape(channels, -1, _LEVELS)
        costs.append(context_bits[counts.sum(2)].sum(1) - symbol_bits[counts].sum((1, 2)))
    return float(np.min(costs, axis=0).sum())


def _contexts(symbols: Symbols) -> Iterator[NDArray[np.int16]]:
    """Yield, for each way of predicting a cell, a number for what is known when the coder reaches it."""
    cells = symbols.astype(np.int16)
    left, up, previous = (_shifted(cells, axis) for axis in (3, 2, 1))
    filled = symbols != 0
    in_pixel = np.minimum(filled.cumsum(1, np.int16) - filled, 2)
    planes = filled.reshape(*filled.shape[:2], -1)
    in_plane = np.minimum(planes.cumsum(2, np.int32) - planes, 7).astype(np.int16).reshape(filled.shape)
    both = left * _LEVELS + up
    yield from (np.zeros_like(cells), left, up, both, previous, in_pixel, in_plane)
    yield both * 3 + in_pixel
    yield both * _LEVELS + previous
    yield both * _LEVELS + _shifted(up, 3)
    # Whether the previous channel has an edge here.
    yield ((left * _LEVELS + previous) * 2 + (previous == _shifted(previous, 3))) * 2 + (
        previous == _shifted(previous, 2)
    )


def _shifted(cells: NDArray[np.int16], axis: int) -> NDArray[np.int16]:
    """Return each cell's predecessor along an axis, with background before the first."""
    shifted = np.zeros_like(cells)
    shifted.swapaxes(0, axis)[1:] = cells.swapaxes(0, axis)[:-1]
    return shifted
