"""Choose every setting that the user left out, from what a short trial of the game showed."""

from dataclasses import dataclass
from typing import Any

from samesight.algorithms.auto.off_policy import STEPS_PER_ROUND
from samesight.config.behavior import AUTO_NETWORK_KEYS, AutoSettings, NetworkSettings, TrainerSettings
from samesight.errors import ConfigError
from samesight.networks.visual import SMALLEST_SIDE
from samesight.specs import BehaviorSpec

# Up to this many agent steps a second, the game is slow enough to pay for SAC's updates.
SLOW_GAME = 3000
UPDATES_PER_SECOND = 330  # About what one core does with SAC's smaller networks.
STEPS_PER_UPDATE = (1.0, 1.5, 3.0, 6.0, 9.0)
MAX_SAC_CHOICES = 32  # The critic has a distribution for each.
EXPLORATION = {"strength": 0.3, "gamma": 0.99, "learning_rate": 1e-3}


@dataclass(frozen=True)
class GameProfile:
    spec: BehaviorSpec
    agents: int
    """In all players together."""
    steps_per_second: float
    """Zero if the behavior made no decision."""
    has_groups: bool
    has_rewards: bool
    """Any reward other than zero came."""
    has_lessons: bool


def choose_settings(
    given: TrainerSettings, game: GameProfile, earlier: NetworkSettings | None = None
) -> tuple[TrainerSettings, list[str]]:
    """Return complete settings, and the main choices in plain words. `earlier` is the network that it starts from."""
    written, reasons = given.model_dump(exclude_none=True), []
    obstacle = _why_not_sac(given, game.spec, game.has_lessons)
    if (algorithm := written["hyperparameters"].get("algorithm")) is None:
        algorithm, reason = _algorithm(game, obstacle)
        reasons.append(f"{algorithm.upper()}, because {reason}")
        unrewarded = game.steps_per_second and not game.has_rewards
        if algorithm != "sac" and unrewarded and set(given.reward_signals) == {"extrinsic"}:
            written["reward_signals"]["rnd"] = _exploration(game.spec)
            reasons.append("a reward for new observations (rnd), because the first steps earned no reward")
    elif algorithm == "sac" and obstacle:
        raise ConfigError(
            f"Auto cannot use `algorithm: sac`, because {obstacle}. Remove that key, or use `trainer_type: sac`."
        )
    chosen = _off_policy(game) if algorithm == "sac" else _on_policy(given, game)
    chosen["hyperparameters"]["algorithm"] = algorithm
    if earlier is not None:  # A smaller network could not keep what that one has learned.
        network = chosen["network_settings"]
        network["vis_encode_type"], network["num_layers"] = earlier.vis_encode_type, earlier.num_layers
        network["hidden_units"] = max(network["hidden_units"], earlier.hidden_units)
    if "extrinsic" in given.reward_signals:
        chosen["reward_signals"] = {"extrinsic": {"gamma": 0.99}}
    return TrainerSettings.model_validate(_merged(chosen, written)), reasons


def earlier_choices(given: TrainerSettings, earlier: dict[str, Any]) -> TrainerSettings:
    """Complete the settings from those of a checkpoint."""
    chosen = {key: earlier[key] for key in ("hyperparameters", "time_horizon", "threaded", "summary_freq")}
    chosen["network_settings"] = {key: earlier["network_settings"][key] for key in AUTO_NETWORK_KEYS}
    signals, rnd = set(given.reward_signals), earlier["reward_signals"].get("rnd", {})
    if signals == {"extrinsic"} and EXPLORATION.items() <= rnd.items():  # Auto added it, and the user did not.
        signals.add("rnd")
    chosen["reward_signals"] = {name: each for name, each in earlier["reward_signals"].items() if name in signals}
    return TrainerSettings.model_validate(_merged(chosen, given.model_dump(exclude_none=True)))


def check_resumable(settings: TrainerSettings, spec: BehaviorSpec, has_lessons: bool) -> None:
    """The config may have gained something that the earlier choice of algorithm cannot do."""
    assert isinstance(settings.hyperparameters, AutoSettings)
    if settings.hyperparameters.algorithm == "sac" and (obstacle := _why_not_sac(settings, spec, has_lessons)):
        raise ConfigError(
            f"This run was trained with auto's SAC, which cannot continue, because {obstacle}. Undo the change to "
            "resume. Or keep what it has learned in a new run, with --initialize-from in place of --resume."
        )


def unused_keys(settings: TrainerSettings) -> list[str]:
    """Return the given hyperparameters that the chosen algorithm does not have."""
    hyperparameters = settings.hyperparameters
    assert isinstance(hyperparameters, AutoSettings)
    of_sac, of_ppo = {"steps_per_update", "save_replay_buffer"}, {"num_epoch", "beta", "epsilon", "lambd"}
    return sorted(hyperparameters.model_fields_set & (of_ppo if hyperparameters.algorithm == "sac" else of_sac))


def _algorithm(game: GameProfile, obstacle: str | None) -> tuple[str, str]:
    speed = f"{game.steps_per_second:,.0f} steps a second"
    if game.has_groups:
        return "poca", "the agents are in groups"
    if obstacle:
        return "ppo", obstacle
    if not game.steps_per_second:
        return "ppo", "the behavior made no decision in the trial, so its speed is unknown"
    if game.steps_per_second > SLOW_GAME:
        return "ppo", f"the game is fast ({speed}), and PPO's updates are the cheapest"
    if not game.has_rewards and not game.spec.action_spec.continuous_size:
        return "ppo", "it explores best where actions are discrete and rewards are rare"
    return "sac", f"the game is slow ({speed}), and SAC needs the fewest steps"


def _why_not_sac(given: TrainerSettings, spec: BehaviorSpec, has_lessons: bool) -> str | None:
    sensors, actions = spec
    obstacles = {
        "the agent sees images": any(each.is_image for each in sensors),
        "the agent has a buffer sensor": any(each.is_buffer for each in sensors),
        "the agent has a goal sensor": any(each.is_goal for each in sensors),
        "the agent has memory": given.network_settings.memory is not None,
        "the agent has many discrete choices": sum(actions.discrete_branches) > MAX_SAC_CHOICES,
        "self-play makes old steps misleading": given.self_play is not None,
        "lessons make old steps misleading": has_lessons,
        "there are other reward signals than the game's": set(given.reward_signals) != {"extrinsic"},
        "a reward's strength is not above 0": any(each.strength <= 0 for each in given.reward_signals.values()),
        "behavioral cloning is on": given.behavioral_cloning is not None,
    }
    return next((reason for reason, applies in obstacles.items() if applies), None)


def _off_policy(game: GameProfile) -> dict[str, Any]:
    width = 128 if _vector_size(game.spec) <= 64 else 256
    affordable = game.steps_per_second * (width / 128) ** 2 / UPDATES_PER_SECOND
    return {
        "hyperparameters": {
            "batch_size": 128,
            "buffer_size": 1_000_000 * 128 // width,
            "learning_rate": 1e-3,
            "steps_per_update": next(
                (each for each in STEPS_PER_UPDATE if each >= 0.8 * affordable), STEPS_PER_UPDATE[-1]
            ),
        },
        "network_settings": _network(game.spec, width),
        "time_horizon": min(max(STEPS_PER_ROUND // (2 * game.agents), 1), 16),
        "threaded": True,
        "summary_freq": 2000,
    }


def _on_policy(given: TrainerSettings, game: GameProfile) -> dict[str, Any]:
    sensors, memory = game.spec.observation_specs, given.network_settings.memory
    size, sequence = _vector_size(game.spec), memory.sequence_length if memory else 1
    width = 128 if size > 32 or any(each.is_image for each in sensors) else 64
    if any(each.is_goal for each in sensors) and given.network_settings.goal_conditioning_type == "hyper":
        width = 64  # The hypernetwork grows with the cube of the width.
    buffer_size = max(1024, 16 * game.agents, 32 * sequence)
    if "buffer_size" in given.hyperparameters.model_fields_set:
        buffer_size = given.hyperparameters.buffer_size
    return {
        "hyperparameters": {
            "batch_size": max(buffer_size // 8, sequence),
            "buffer_size": buffer_size,
            "learning_rate": 1e-3,
            "num_epoch": 6,
            "beta": 0.01,
            "epsilon": 0.2,
            "lambd": 0.9,
        },
        "network_settings": _network(game.spec, width),
        "time_horizon": max(min(buffer_size // game.agents, 32), sequence),
        "threaded": False,
        "summary_freq": 5000 * max(buffer_size // 1024, 1),
    }


def _network(spec: BehaviorSpec, width: int) -> dict[str, Any]:
    side = min(
        (min(each.shape[1:]) for each in spec.observation_specs if each.is_image), default=SMALLEST_SIDE["simple"]
    )
    encoder = next(kind for kind in ("simple", "match3", "fully_connected") if SMALLEST_SIDE[kind] <= side)
    return {"normalize": True, "hidden_units": width, "num_layers": 2, "vis_encode_type": encoder}


def _exploration(spec: BehaviorSpec) -> dict[str, Any]:
    return EXPLORATION | {"network_settings": _network(spec, 64)}


def _vector_size(spec: BehaviorSpec) -> int:
    return sum(each.shape[0] for each in spec.observation_specs if len(each.shape) == 1)


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    nested = {key: _merged(base[key], value) for key, value in over.items() if isinstance(base.get(key), dict)}
    return base | over | nested
