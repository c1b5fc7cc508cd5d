"""Each fused gradient step gives the weights of the eager one, and what cannot be fused runs eagerly."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import Tensor

from samesight.algorithms.adam import Adam
from samesight.algorithms.fused import operators
from samesight.algorithms.fused.gradient import FusedGradient
from samesight.algorithms.gradient_step import GradientStep
from samesight.algorithms.losses import Loss
from samesight.rollout.agents import AgentBatch, PlayerBatch
from samesight.specs import ActionSpec, BehaviorSpec, ObservationSpec
from tests.rollout.stream import Stream, record, steps_of

ACTIONS = {"continuous": ActionSpec(3, ()), "discrete": ActionSpec(0, (4,)), "hybrid": ActionSpec(2, (3, 2))}
SIZES = {"batch_size": 32, "buffer_size": 2000, "learning_rate": 1e-3}
ON_POLICY = SIZES | {
    "batch_size": 256,
    "buffer_size": 1024,
    "num_epoch": 2,
    "beta": 0.01,
    "epsilon": 0.02,
    "lambd": 0.9,
}
TRAINERS = {
    "ppo": {"hyperparameters": ON_POLICY},
    "shared critic with rnd": {
        "hyperparameters": ON_POLICY | {"shared_critic": True},
        "reward_signals": {"extrinsic": {}, "rnd": {"network_settings": {"hidden_units": 8}}},
    },
    "sac": {"trainer_type": "sac", "hyperparameters": SIZES | {"steps_per_update": 128}},
    "auto ppo": {"trainer_type": "auto", "hyperparameters": ON_POLICY},
    "auto sac": {
        "trainer_type": "auto",
        # Its critic starts at ten times the given rate, which then equals that of the others.
        "hyperparameters": SIZES | {"algorithm": "sac", "steps_per_update": 128, "learning_rate": 1e-4},
    },
}


def train(settings, actions, fused, micro_batch=None):
    spec = BehaviorSpec([ObservationSpec((5,))], actions)
    stream = Stream(spec, time_horizon=8, network_settings={"hidden_units": 16, "normalize": True}, **settings)
    algorithm, random = stream.algorithm, np.random.default_rng(1)
    gradients = [each for step in vars(algorithm).values() if isinstance(step, GradientStep) for each in step.fused]
    for each in gradients:
        each.enabled = fused
    algorithm.pool.size = micro_batch or algorithm.pool.size
    for _ in range(17):
        steps = steps_of([record(agent, random.normal(size=5), random.random()) for agent in range(64)])
        if choices := sum(actions.discrete_branches):
            steps = replace(steps, action_mask=(np.arange(choices) == 1) & (random.random((64, 1)) < 0.5))
        batch = AgentBatch.of([PlayerBatch(0, "Test?team=0", steps)])
        stream.collector.record(batch, stream.policy.decide(batch))
    algorithm.update(stream.collector.take(), 0)
    assert gradients and all(each.enabled == fused for each in gradients)
    assert algorithm.optimizer.state["steps"] >= 4
    return algorithm.state_dict(), algorithm.metrics.pop()


@pytest.mark.parametrize("actions", ACTIONS.values(), ids=ACTIONS)
@pytest.mark.parametrize("settings", TRAINERS.values(), ids=TRAINERS)
def test_a_fused_update_gives_the_eager_weights_and_metrics(settings, actions):
    (weights, metrics), (eager_weights, eager_metrics) = (train(settings, actions, fused) for fused in (True, False))
    torch.testing.assert_close(weights, eager_weights, atol=1e-5, rtol=1e-5)
    assert metrics == pytest.approx(eager_metrics, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("rows", [64, 100], ids=["even", "uneven"])
@pytest.mark.parametrize("trainer", ["ppo", "shared critic with rnd"])
def test_fused_micro_batches_give_the_weights_of_one_eager_batch(trainer, rows):
    weights, metrics = train(TRAINERS[trainer], ACTIONS["hybrid"], True, rows)
    eager_weights, eager_metrics = train(TRAINERS[trainer], ACTIONS["hybrid"], False)
    torch.testing.assert_close(weights, eager_weights, atol=1e-5, rtol=1e-5)
    assert metrics == pytest.approx(eager_metrics, rel=1e-3, abs=1e-6)


class Inputs(NamedTuple):
    values: Tensor


def fused_gradient(function):
    weight = torch.nn.Parameter(torch.tensor([0.5, 2.0]))
    optimizer = Adam([("weight", weight)], 0.1)

    def loss(inputs):
        total = function(weight * inputs.values).sum()
        return Loss(total, {"total": total})

    return FusedGradient(loss, optimizer), optimizer


def test_a_graph_reads_new_inputs_and_the_current_weights():
    fused, optimizer = fused_gradient(torch.square)
    fused(Inputs(torch.ones(2)))
    optimizer.weights.mul_(2)
    tags, values = fused(Inputs(torch.tensor([3.0, 1.0])))
    assert (tags, values.tolist(), optimizer.gradients[0].tolist()) == (("total",), [25], [18, 8])


@pytest.mark.parametrize("function", [torch.sinh, lambda x: x * x.sum().item()], ids=["operator", "python number"])
def test_a_loss_that_cannot_be_traced_leaves_the_gradient_to_torch(function):
    fused, optimizer = fused_gradient(function)
    assert fused(Inputs(torch.ones(2))) is None
    assert not optimizer.gradient.any()


def test_a_graph_that_disagrees_with_torch_is_not_used(monkeypatch):
    monkeypatch.setitem(operators.OPERATORS, "exp", operators.OPERATORS["tanh"])
    fused, optimizer = fused_gradient(torch.exp)
    assert fused(Inputs(torch.ones(2))) is None
    assert not optimizer.gradient.any()


def test_inputs_whose_shapes_keep_changing_stop_being_traced():
    fused, _ = fused_gradient(torch.square)
    assert [fused(Inputs(torch.ones(rows, 2))) is None for rows in range(1, 7)] == [False] * 4 + [True] * 2
