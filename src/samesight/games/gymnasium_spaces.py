"""Gymnasium's spaces as sensors and actions."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from samesight.engine import Actions
from samesight.errors import ConfigError

Path = tuple[str | int, ...]
Space = spaces.Space[Any]
Converter = Callable[[Iterator[float], Iterator[int]], Any]  # Takes the continuous and discrete actions that it needs.

_SUPPORTED = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_MAX_COLOR_CHANNELS = 4


class ObservationAdapter:
    """Pixels become image sensors. Everything else is joined into one vector, with discrete values one-hot."""

    def __init__(self, env_id: str, space: Space) -> None:
        leaves = list(_leaves(env_id, space))
        self.images = [(path, channels_first(leaf.low).shape) for path, leaf in leaves if _is_pixels(leaf)]
        self._others = [(path, leaf) for path, leaf in leaves if not _is_pixels(leaf)]
        self.vector_size = sum(spaces.flatdim(leaf) for _, leaf in self._others)

    def vectors(self, observation: Any) -> list[Any]:
        return [
            pick(observation, path) if isinstance(leaf, spaces.Box) else spaces.flatten(leaf, pick(observation, path))
            for path, leaf in self._others
        ]


class ActionAdapter:
    """A Box takes continuous actions, scaled from -1..1 to its bounds. Each discrete value takes a branch."""

    def __init__(self, env_id: str, space: Space) -> None:
        self.continuous = 0
        self.branches: list[int] = []
        for _, leaf in _leaves(env_id, space):
            if isinstance(leaf, spaces.Box):
                self.continuous += leaf.low.size
            elif isinstance(leaf, spaces.MultiBinary):
                self.branches += [2] * spaces.flatdim(leaf)
            else:
                self.branches += np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist()
        self._convert = _converter(space)

    def convert(self, actions: Actions) -> Any:
        return self._convert(iter(actions.continuous.tolist()), iter(actions.discrete.tolist()))


def pick(observation: Any, path: Path) -> Any:
    for key in path:
        observation = observation[key]
    return observation


def channels_first(pixels: NDArray[Any]) -> NDArray[Any]:
    """Gymnasium puts colors last, and the frames of a stack first."""
    if pixels.shape[-1] <= _MAX_COLOR_CHANNELS and pixels.ndim > 2:
        pixels = np.moveaxis(pixels, -1, -3)
    return pixels.reshape(-1, *pixels.shape[-2:])


def _is_pixels(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.dtype == np.uint8 and space.low.ndim > 1 and space.high.min() == 255


def _leaves(env_id: str, space: Space, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(env_id, part, (*path, key))
    elif isinstance(space, _SUPPORTED):
        yield path, space
    else:
        raise ConfigError(
            f"gym:{env_id} has a {type(space).__name__} space, which has no fixed size. Wrap the environment so that "
            "it uses only Box, Discrete, MultiDiscrete and MultiBinary, alone or in a Dict or Tuple."
        )


def _converter(space: Any) -> Converter:
    """Look at the space once, and not in every step."""
    if isinstance(space, spaces.Discrete):
        return lambda _, discrete: int(space.start) + next(discrete)
    if isinstance(space, spaces.Dict):
        by_key = {key: _converter(part) for key, part in space.items()}
        return lambda *values: {key: convert(*values) for key, convert in by_key.items()}
    if isinstance(space, spaces.Tuple):
        parts = [_converter(part) for part in space]
        return lambda *values: tuple(convert(*values) for convert in parts)
    if isinstance(space, spaces.Box):
        return _box_converter(space)
    size, start = math.prod(space.shape), getattr(space, "start", 0)
    return lambda _, discrete: (np.fromiter(discrete, int, size).reshape(space.shape) + start).astype(space.dtype)


def _box_converter(box: spaces.Box) -> Converter:
    bounded = box.bounded_below & box.bounded_above
    low, high = np.where(bounded, box.low, -1.0), np.where(bounded, box.high, 1.0)
    width = high - low

    def convert(continuous: Iterator[float], _: Iterator[int]) -> NDArray[Any]:
        values = np.fromiter(continuous, float, low.size).reshape(low.shape)
        values = np.minimum(np.maximum(low + (values + 1) / 2 * width, box.low), box.high)
        return (values if box.low.dtype.kind == "f" else np.rint(values)).astype(box.dtype)

    return convert
