"""Environments for `gym:tests.games.gym_envs:ID`."""

import copy

import gymnasium
import numpy as np
from gymnasium import spaces

PIXELS = np.arange(4 * 6 * 3, dtype=np.uint8).reshape(4, 6, 3)


class Mixed(gymnasium.Env):
    """Every kind of space. Its observation echoes the Box part of the last action."""

    def __init__(self, ends_after=100):
        self.ends_after = ends_after
        self.action_space = spaces.Dict(
            box=spaces.Box(np.float32([0, -np.inf]), np.float32([10, np.inf])),
            choices=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 4]), spaces.MultiBinary(1)]),
        )
        self.observation_space = spaces.Dict(
            colour=spaces.Box(0, 255, (4, 6, 3), np.uint8),
            frames=spaces.Box(0, 255, (3, 4, 6), np.uint8),
            gray=spaces.Box(0, 255, (4, 6), np.uint8),
            rest=spaces.Tuple([spaces.Box(-99, 99, (2,)), spaces.Discrete(3, start=1), spaces.MultiDiscrete([2, 2])]),
        )

    def observe(self, echo):
        images = {"colour": PIXELS, "frames": PIXELS.transpose(2, 0, 1), "gray": PIXELS[..., 1]}
        return {**copy.deepcopy(images), "rest": (np.float32(echo), 2, np.array([1, 0]))}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.observe([0, 0]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.age += 1
        first, pair, flag = action["choices"]
        return (
            self.observe(action["box"]),
            float(100 * first + 10 * pair[1] + flag[0]),
            self.age == self.ends_after,
            False,
            {},
        )


class Quadrant(gymnasium.Env):
    """Name the quarter of the picture that holds the green square and not the red one."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Box(0, 255, (24, 32, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        red, self.green = self.np_random.permutation(4)[:2]
        self.picture = np.zeros((24, 32, 3), np.uint8)
        for channel, quarter in enumerate((red, self.green)):
            top, left = 2 + quarter // 2 * 12, 4 + quarter % 2 * 16
            self.picture[top : top + 8, left : left + 8, channel] = 255
        return self.picture, {}

    def step(self, action):
        return self.picture.copy(), float(action == self.green), True, False, {}


class Wordy(Quadrant):
    observation_space = spaces.Text(5)


gymnasium.register("tests/Mixed-v0", Mixed, max_episode_steps=2)
gymnasium.register("Quadrant-v0", Quadrant)
gymnasium.register("Wordy-v0", Wordy)
