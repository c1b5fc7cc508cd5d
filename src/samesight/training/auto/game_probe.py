"""Play a few random steps, to learn what `trainer_type: auto` needs to know of a game."""

import math
import time

import numpy as np

from samesight.algorithms.auto.choices import GameProfile
from samesight.mlagents_import.trial import BehaviorHandle
from samesight.specs import ActionSpec, ActionTuple, Steps, split_team

EXCHANGES = 32
MAX_SECONDS = 5.0  # A very slow game, or one whose agents seldom decide, is judged on fewer.


def probe_game(game: BehaviorHandle, first: Steps, players: int, has_lessons: bool) -> GameProfile:
    """The game must be reset afterwards. It is reset first too, as an earlier trial may have left it waiting."""
    pool, random, deadline = game.pool, np.random.default_rng(0), math.inf
    game.played = True
    pool.reset()
    batches = [first]
    rates: list[tuple[int, float]] = []  # The decisions and seconds of each exchange.
    answered: dict[int, float] = {}
    appeared = False  # The reset may have removed agents that come later in an episode.
    while len(rates) < EXCHANGES and not game.halt.is_set():
        if time.perf_counter() > deadline and (not appeared or any(decisions for decisions, _ in rates)):
            break
        for report in pool.poll(0.2):
            deadline = min(deadline, time.perf_counter() + MAX_SECONDS)  # The reset may load a scene for longer.
            own = [steps for name, steps in report.steps.items() if split_team(name)[0] == game.behavior]
            batches += own
            appeared = appeared or any(steps.deciding for steps in own)
            if appeared and report.player in answered:
                rates.append((sum(steps.deciding for steps in own), time.perf_counter() - answered[report.player]))
            if not report.gone:
                actions = {
                    name: _random_actions(pool.specs[name].action_spec, steps, random)
                    for name, steps in report.steps.items()
                }
                answered[report.player] = time.perf_counter()
                pool.send(report.player, actions)
    decisions, seconds = np.array(rates or [(0, MAX_SECONDS)]).T
    return GameProfile(
        spec=pool.specs[game.qualified_name],
        agents=max(max(steps.deciding for steps in batches), 1) * players,
        # The median leaves out a game's slow first frames, and pauses of the machine.
        steps_per_second=players * decisions.mean() / np.median(seconds),
        has_groups=any(steps.group_id.any() for steps in batches),
        has_rewards=any(steps.reward.any() or steps.group_reward.any() for steps in batches),
        has_lessons=has_lessons,
    )


def _random_actions(spec: ActionSpec, steps: Steps, random: np.random.Generator) -> ActionTuple:
    scores = random.random((steps.deciding, sum(spec.discrete_branches)))
    if steps.action_mask is not None:
        scores[steps.action_mask] = -1
    branches = np.split(scores, np.cumsum(spec.discrete_branches, dtype=np.int64), axis=1)[:-1]
    choices = np.reshape([each.argmax(1) for each in branches], (spec.discrete_size, steps.deciding)).T
    return ActionTuple(random.uniform(-1, 1, (steps.deciding, spec.continuous_size)), choices)
