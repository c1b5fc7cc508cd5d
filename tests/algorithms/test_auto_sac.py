"""What auto's SAC plays with, and what it exports."""

import numpy as np
import pytest
import torch

from samesight.rollout.agents import AgentBatch, PlayerBatch
from samesight.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tests.rollout.stream import Stream, record, steps_of


def collect(reward_of):
    """Return the algorithm and its first 1,024 steps. `reward_of` gets an agent's observation and last action."""
    hyperparameters = {"algorithm": "sac", "batch_size": 32, "buffer_size": 2000, "steps_per_update": 128}
    spec = BehaviorSpec([ObservationSpec((5,))], ActionSpec(2, ()))
    stream = Stream(spec, trainer_type="auto", time_horizon=8, hyperparameters=hyperparameters)
    random, actions = np.random.default_rng(1), np.zeros((64, 2))
    for _ in range(17):
        seen = random.normal(size=(64, 5))
        steps = steps_of([record(agent, seen[agent], reward_of(seen[agent], actions[agent])) for agent in range(64)])
        batch = AgentBatch.of([PlayerBatch(0, "Test?team=0", steps)])
        stream.collector.record(batch, decision := stream.policy.decide(batch))
        actions = decision.actions.continuous
    return stream.algorithm, stream.collector.take()


@pytest.mark.parametrize(("step", "share"), [(1024, 1), (1_000_000, 0.5)])
def test_the_exported_policy_averages_over_more_steps_as_the_run_grows(step, share):
    algorithm, trajectories = collect(lambda seen, action: seen[0])
    algorithm.replay.steps_seen = step - 1024
    before = algorithm.actor.mean.weight.detach().clone()
    algorithm.update(trajectories, step)
    learned = algorithm.online_actor.mean.weight.detach()
    assert (learned - before).abs().max() > 1e-4
    torch.testing.assert_close(algorithm.acting_weights()["mean.weight"], learned)
    torch.testing.assert_close(algorithm.actor.mean.weight.detach(), before.lerp(learned, share))


@pytest.mark.parametrize(
    ("reward_of", "sparse"),
    [
        (lambda seen, action: -1, True),
        (lambda seen, action: -action @ action, True),
        (lambda seen, action: seen[0], False),
    ],
    ids=["a cost of time", "a cost of actions", "a reward for the state"],
)
def test_rewards_count_as_sparse_while_they_say_nothing_about_the_state(reward_of, sparse):
    algorithm, trajectories = collect(reward_of)
    algorithm.update(trajectories, 1024)
    assert algorithm.sparse_rewards == sparse


@pytest.mark.parametrize(
    ("lost", "stored", "learns"), [(40_000, 0, False), (40_000, 4000, True), (1500, 0, False), (1000, 0, True)]
)
def test_a_resume_first_replaces_the_lost_steps_up_to_a_limit(lost, stored, learns):
    algorithm, trajectories = collect(lambda seen, action: seen[0])
    algorithm.replay.steps_seen = stored
    before = algorithm.actor.mean.weight.detach().clone()
    algorithm.update(trajectories, lost + stored + 1024)
    assert torch.equal(algorithm.actor.mean.weight, before) != learns


def test_training_continues_from_a_restored_policy():
    algorithm, trajectories = collect(lambda seen, action: seen[0])
    earlier = {name: each.clone() for name, each in algorithm.actor.state_dict().items()}
    algorithm.update(trajectories, 1024)
    algorithm.load_policy(earlier)
    for weights in (algorithm.online_actor.state_dict(), algorithm.acting_weights()):
        torch.testing.assert_close(weights["mean.weight"], earlier["mean.weight"])
