"""Any Gymnasium environment as a game: each copy of it is one agent."""

import difflib
import json
import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np

from samesight.engine import Academy, Actions, Agent, Sensor, VectorSensor
from samesight.errors import ConfigError
from samesight.games.gymnasium_spaces import ActionAdapter, ObservationAdapter, Path, channels_first, pick
from samesight.specs import Floats

Env = gymnasium.Env[Any, Any]


class PixelSensor(Sensor):
    def __init__(self, agent: "GymnasiumAgent", path: Path, shape: Sequence[int]) -> None:
        super().__init__("/".join(["Pixels", *map(str, path)]), shape)
        self.agent, self.path = agent, path

    def write(self, writer: Floats) -> None:
        np.divide(channels_first(pick(self.agent.observation, self.path)), np.float32(255), out=writer)


class GymnasiumAgent(Agent):
    def __init__(self, env_id: str, env: Env, seed: int) -> None:
        self.env = env
        self.seed: int | None = seed
        self.observer = ObservationAdapter(env_id, env.observation_space)
        self.actor = ActionAdapter(env_id, env.action_space)
        super().__init__(
            behavior_name(env_id),
            continuous=self.actor.continuous,
            branches=self.actor.branches,
            vector_size=self.observer.vector_size,
            sensors=[PixelSensor(self, path, shape) for path, shape in self.observer.images],
        )

    def on_episode_begin(self) -> None:
        self.observation, _ = self.env.reset(seed=self.seed)
        self.seed = None  # Gymnasium's convention: seed once, and let the generator run on.

    def collect_observations(self, sensor: VectorSensor) -> None:
        sensor.add(*self.observer.vectors(self.observation))

    def on_action_received(self, actions: Actions) -> None:
        self.observation, reward, terminated, truncated, _ = self.env.step(self.actor.convert(actions))
        self.add_reward(float(reward))
        if terminated:
            self.end_episode()
        elif truncated:
            self.interrupt_episode()


def behavior_name(env_id: str) -> str:
    """`CartPole-v1` stays as it is; `ale_py:ALE/Pong-v5` becomes `ALE-Pong-v5`, since it names files."""
    return re.sub(r"[^\w.-]", "-", env_id.rpartition(":")[2])


def check_registered(env_id: str) -> None:
    module, _, name = env_id.rpartition(":")
    try:
        if module:
            import_module(module)
    except ModuleNotFoundError as error:
        raise ConfigError(f"gym:{env_id} cannot be loaded: there is no module '{error.name}'. Install it.") from error
    if name not in gymnasium.registry and not any(each.startswith(f"{name}-v") for each in gymnasium.registry):
        close = "".join(f" Did you mean {each}?" for each in difflib.get_close_matches(name, gymnasium.registry, 1))
        raise ConfigError(
            f"Gymnasium has no environment '{name}'.{close} If a module registers it, write gym:MODULE:{name}."
        )


def build(env_id: str, academy: Academy, agents: int = 8, options: Sequence[str] = ()) -> None:
    """Each of `options` is KEY=VALUE, a keyword for `gymnasium.make`. A value is JSON, or else text."""
    keywords = dict(map(_keyword, options))
    envs = [_make(env_id, keywords) for _ in range(agents * academy.num_areas)]
    if envs and envs[0].render_mode is None and "rgb_array" in envs[0].metadata.get("render_modes", ()):
        envs[0].close()
        envs[0] = _make(env_id, {**keywords, "render_mode": "rgb_array"})
    for env in envs:
        academy.on_close(env.close)
        academy.add(GymnasiumAgent(env_id, env, int(academy.rng.integers(1 << 31))))
    if envs and envs[0].render_mode == "rgb_array":
        academy.on_render(lambda: _render(env_id, envs[0]))


def _keyword(option: str) -> tuple[str, Any]:
    key, found, value = option.partition("=")
    if not found:
        raise ConfigError(f"--options takes KEY=VALUE, such as max_episode_steps=200, not '{option}'.")
    try:
        return key, json.loads(value.lower() if value in ("True", "False") else value)
    except json.JSONDecodeError:
        return key, value


def _make(env_id: str, keywords: dict[str, Any]) -> Env:
    try:
        return gymnasium.make(env_id, **keywords)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise ConfigError(f"Gymnasium cannot make '{env_id}': {error}") from error


def _render(env_id: str, env: Env) -> Any:
    try:
        return env.render()
    except gymnasium.error.DependencyNotInstalled as error:
        raise ConfigError(f"Gymnasium cannot draw '{env_id}': {error}") from error
