"""`trainer_type: auto`: what it chooses, that the choices last, and that it learns in any units."""

import json
import re
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from ruamel.yaml import YAML
from safetensors import safe_open

import samesight
from samesight.algorithms.auto import off_policy
from samesight.algorithms.auto.choices import GameProfile, choose_settings, earlier_choices
from samesight.config.schema import TrainerSettings
from samesight.engine import Agent
from samesight.errors import ConfigError
from samesight.specs import ActionSpec, BehaviorSpec, ObservationSpec
from samesight.training import checkpointer
from samesight.training.auto import game_probe, learning_curve
from tests.training.toy import Toy

SLOW = GameProfile(BehaviorSpec([ObservationSpec((8,))], ActionSpec(2, ())), 8, 1000, False, True, False)
AIM = "python:tests.training.test_auto:aim"


class Aim(Agent):
    """Match a target with the continuous action, and name its sign with each branch. One choice is masked."""

    def __init__(self, scale, offset):
        super().__init__("Aim", continuous=1, branches=[3, 2], vector_size=2, max_step=4)
        self.scale, self.offset = scale, offset

    def collect_observations(self, sensor):
        self.target = self.rng.uniform(-0.8, 0.8)
        sensor.add((self.target + self.offset) * self.scale, 7 * self.scale)

    def write_action_mask(self, mask):
        mask.set_enabled(0, 2, False)

    def on_action_received(self, actions):
        assert actions.discrete[0] != 2
        right = 1 - abs(actions.continuous[0] - self.target) + np.mean(np.equal(actions.discrete, self.target > 0))
        self.add_reward((right / 8 + self.offset) * self.scale)


def aim(academy, scale: float = 1.0, offset: float = 0.0):
    for _ in range(16):
        academy.add(Aim(scale, offset))


def late(academy):
    """The agents of Aim come 50 steps after each reset."""
    academy.add(Toy("Early", 0))
    agents, steps = [], []

    def reset():
        steps.clear()
        while agents:
            academy.remove(agents.pop())

    def step():
        steps.append(None)
        if len(steps) == 50:
            agents.extend(academy.add(Aim(1, 0)) for _ in range(8))

    academy.on_reset(reset)
    academy.on_step(step)


def slow_to_reset(academy):
    aim(academy)
    academy.on_reset(lambda: time.sleep(0.2))


def choose(game=SLOW, **given):
    return choose_settings(TrainerSettings.model_validate({"trainer_type": "auto", **given}), game)[0]


def sensors(*shapes):
    return replace(SLOW, spec=BehaviorSpec([ObservationSpec(shape) for shape in shapes], SLOW.spec.action_spec))


def train(algorithm=None, max_steps=None, config=None, **flags):
    settings = {"trainer_type": "auto", "hyperparameters": {"algorithm": algorithm} if algorithm else {}}
    if algorithm == "sac":
        settings["hyperparameters"]["steps_per_update"] = 4
    settings |= {"max_steps": max_steps} if max_steps else {}
    return samesight.train(config or {"default_settings": settings}, **{"env": AIM, "seed": 1} | flags)


def stored(result):
    path = max(result.folder.glob("Aim/Aim-*.safetensors"), key=lambda each: int(each.stem.split("-")[1]))
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["facts"])["chosen_settings"], file.get_tensor("actor.mean.weight")


@pytest.mark.parametrize(
    ("game", "given", "algorithm"),
    [
        (SLOW, {}, "sac"),
        (replace(SLOW, steps_per_second=20_000), {}, "ppo"),
        (replace(SLOW, has_groups=True), {}, "poca"),
        (replace(SLOW, has_lessons=True), {}, "ppo"),
        (sensors((3, 20, 28)), {}, "ppo"),
        (sensors((4,), (5, 3)), {}, "ppo"),
        (SLOW, {"network_settings": {"memory": {"sequence_length": 2048}}}, "ppo"),
        (SLOW, {"self_play": {}}, "ppo"),
        (SLOW, {"reward_signals": {"extrinsic": {"strength": -1}}}, "ppo"),
        (replace(SLOW, steps_per_second=0), {}, "ppo"),
        (SLOW, {"reward_signals": {"extrinsic": {}, "curiosity": {}}}, "ppo"),
        (SLOW, {"behavioral_cloning": {"demo_path": "expert.demo"}}, "ppo"),
    ],
)
def test_a_slow_game_gets_sac_wherever_sac_applies(game, given, algorithm):
    assert choose(game, **given).hyperparameters.algorithm == algorithm


def test_a_faster_game_gets_fewer_updates_for_each_step():
    rates = [
        choose(replace(SLOW, steps_per_second=each)).hyperparameters.steps_per_update for each in (100, 1000, 2900)
    ]
    assert rates == [1, 3, 9]


def test_a_small_image_gets_an_encoder_that_fits():
    encoders = [choose(sensors((3, side, 40))).network_settings.vis_encode_type for side in (20, 19, 4)]
    assert encoders == ["simple", "match3", "fully_connected"]


def test_a_given_key_wins_even_if_it_equals_the_usual_default():
    given = {"network_settings": {"normalize": False}, "time_horizon": 64, "hyperparameters": {"batch_size": 1024}}
    settings = choose(**given, reward_signals={"extrinsic": {"gamma": 0.5}})
    assert (settings.network_settings.normalize, settings.time_horizon) == (False, 64)
    assert (settings.hyperparameters.batch_size, settings.reward_signals["extrinsic"].gamma) == (1024, 0.5)


def test_the_batch_follows_a_given_buffer():
    assert choose(hyperparameters={"algorithm": "ppo", "buffer_size": 20_480}).hyperparameters.batch_size == 2560


def test_a_resume_keeps_the_rnd_signal_that_auto_added_but_not_one_that_the_user_removed():
    given = TrainerSettings.model_validate({"trainer_type": "auto"})
    added = choose(replace(SLOW, steps_per_second=9000, has_rewards=False))
    own = choose(reward_signals={"extrinsic": {}, "rnd": {"strength": 5}})
    assert "rnd" in earlier_choices(given, added.model_dump(mode="json")).reward_signals
    assert "rnd" not in earlier_choices(given, own.model_dump(mode="json")).reward_signals


def test_asking_for_sac_where_it_cannot_work_is_refused():
    with pytest.raises(ConfigError, match="because the agent sees images"):
        choose(sensors((3, 20, 28)), hyperparameters={"algorithm": "sac"})


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e4, 30), (1e-4, -30)], ids=["plain", "large", "small"])
@pytest.mark.parametrize(("algorithm", "steps"), [("ppo", 12_000), ("sac", 3500)])
def test_hybrid_actions_with_masks_are_learned_in_any_units(here, algorithm, steps, scale, offset):
    arguments = [f"--scale={scale}", f"--offset={offset}"]
    model = train(algorithm, steps, env_args=arguments).models["Aim"]
    earned = samesight.play(model, AIM, env_args=arguments, deterministic=True).mean / scale - 4 * offset
    assert earned > 0.88  # Random play earns about 0.45, and perfect play 1.


@pytest.mark.parametrize("algorithm", [None, "sac"])
def test_a_rerun_from_the_written_configuration_repeats_the_run(here, algorithm):
    first = train(algorithm, 1500)
    configuration = first.folder / "configuration.yaml"
    written = YAML().load(configuration)["behaviors"]["Aim"]
    assert written["hyperparameters"]["algorithm"] in ("ppo", "sac") and written["network_settings"]["normalize"]
    (chosen, weights), (again, same_weights) = stored(first), stored(train(config=configuration, run_id="again"))
    assert chosen == again and weights.any()
    np.testing.assert_array_equal(weights, same_weights)


def test_a_resume_keeps_the_choices_that_the_config_no_longer_makes(here, caplog):
    before, _ = stored(train("sac", 1200))
    result = train(max_steps=2600, resume=True)
    assert result.steps["Aim"] >= 2600 and stored(result)[0] == before | {"max_steps": 2600}
    assert "It fills up again for up to 5,000 steps" in caplog.text


def test_a_resume_is_refused_if_the_config_gained_what_sac_cannot_do(here):
    train("sac", 700)
    settings = {"trainer_type": "auto", "max_steps": 1400, "reward_signals": {"extrinsic": {}, "curiosity": {}}}
    with pytest.raises(ConfigError, match=r"other reward signals.*--initialize-from"):
        train(config={"default_settings": settings}, resume=True)


def test_a_save_by_the_clock_does_not_change_the_run(here, monkeypatch):
    _, weights = stored(train("sac", 1500))
    monkeypatch.setattr(checkpointer, "RECOVERY_SECONDS", 0.05)
    np.testing.assert_array_equal(weights, stored(train("sac", 1500, run_id="saved"))[1])


def test_a_new_run_does_not_compare_its_return_with_that_of_the_run_that_it_starts_from(here):
    def first_return(result):
        with safe_open(next(result.folder.glob("Aim/Aim-*.safetensors")), "numpy") as file:
            return file.get_tensor("untrained_return")[1]

    assert first_return(train("ppo", 2500, run_id="old", env_args=["--offset=-5"])) < -19
    assert first_return(train("ppo", 2500, initialize_from="old")) > 0


def test_a_behavior_that_appears_late_is_judged_by_its_own_steps(here, caplog):
    train(max_steps=300, env="python:tests.training.test_auto:late")
    assert re.search(r"Aim: auto chose \w+, because the game is \w+ \([1-9]", caplog.text)


@pytest.mark.parametrize("seconds", [0.1, 0], ids=["the reset takes longer", "a step takes longer too"])
def test_a_game_that_is_slower_than_the_trial_is_still_timed(here, caplog, monkeypatch, seconds):
    monkeypatch.setattr(game_probe, "MAX_SECONDS", seconds)
    train(max_steps=100, env="python:tests.training.test_auto:slow_to_reset")
    assert re.search(r"Aim: auto chose \w+, because the game is \w+ \([1-9]", caplog.text)


def test_sac_plays_and_ranks_the_short_average_and_restores_the_policy_that_learns(here, monkeypatch):
    trainers, offered, export = [], [], checkpointer.Checkpointer._export_or_warn

    def record(self, actor, metadata):
        trainers.append(self._trainer)
        offered.append(actor)
        return export(self, actor, metadata)

    monkeypatch.setattr(checkpointer.Checkpointer, "_export_or_warn", record)
    monkeypatch.setattr(off_policy, "EXPORTED_SHARE", 1)
    train("sac", 3000)
    trainer, algorithm = trainers[0], trainers[0].algorithm
    *levels, last = offered
    assert levels and all(each is trainer.acting_actor for each in levels) and last is algorithm.actor
    played = trainer.acting_actor.state_dict()
    assert torch.equal(played["mean.weight"], algorithm.acting_weights()["mean.weight"])
    assert not torch.equal(played["mean.weight"], algorithm.actor.mean.weight)

    best = learning_curve.Snapshot(1, learning_curve.Mean(1, 0), played)
    monkeypatch.setattr(learning_curve.LearningCurve, "better_than_latest", lambda self: best)
    trainer.use_best_weights()
    assert torch.equal(played["mean.weight"], algorithm.online_actor.mean.weight)


def test_with_no_config_it_trains_until_the_return_stops_rising(here, caplog, monkeypatch):
    monkeypatch.setattr(learning_curve, "MIN_PATIENCE", 4000)
    result = samesight.train(auto=True, env="game:ball", seed=1, set=["hyperparameters.algorithm=ppo"])
    assert not result.interrupted and result.mean_returns["Ball"] > 9
    assert "the return has stopped rising" in caplog.text


def test_a_lesson_that_needs_max_steps_is_refused_without_it(here):
    criteria = {"measure": "progress", "behavior": "Aim", "threshold": 0.5}
    lessons = [{"name": "a", "value": 1, "completion_criteria": criteria}, {"name": "b", "value": 2}]
    config = {"default_settings": {"trainer_type": "auto"}, "environment_parameters": {"size": {"curriculum": lessons}}}
    with pytest.raises(ConfigError, match="Set max_steps"):
        train(config=config)
