import numpy as np
import pytest
import torch

from samesight.config.schema import NetworkSettings
from samesight.networks.actor import Actor
from samesight.networks.inference import CompiledActor, EagerActor
from samesight.networks.seeding import seeded_initialization
from samesight.specs import ActionSpec, BehaviorSpec, ObservationSpec, ObservationType

SENSORS = [ObservationSpec((5,)), ObservationSpec((2,), observation_type=ObservationType.GOAL_SIGNAL)]


@pytest.mark.parametrize("squashed", [False, True])
def test_a_live_compiled_actor_follows_every_weight_and_normalizer(squashed):
    with seeded_initialization():
        actor = Actor(
            BehaviorSpec(SENSORS, ActionSpec(2, (3, 2))), NetworkSettings(normalize=True, hidden_units=8), squashed
        )
        compiled = CompiledActor(actor, live=True)
        for values in actor.state_dict().values():
            values.add_((torch.rand(values.shape) / 4).to(values.dtype))
    random = np.random.default_rng(0)
    inputs = [random.random((4, *sensor.shape), np.float32) for sensor in SENSORS], np.eye(4, 5, dtype=bool), None
    got, expected = compiled.run(*inputs), EagerActor(actor).run(*inputs)
    for ours, torchs in zip([*got.gaussian, *got.branches], [*expected.gaussian, *expected.branches], strict=True):
        np.testing.assert_allclose(ours, torchs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("shape", "memory"), [((3, 20, 24), None), ((4, 3), None), ((5,), {})])
def test_layers_that_rearrange_their_weights_are_not_compiled_live(shape, memory):
    actor = Actor(BehaviorSpec([ObservationSpec(shape)], ActionSpec(1, ())), NetworkSettings(memory=memory))
    assert CompiledActor.supports(actor) and not CompiledActor.supports(actor, live=True)


def test_a_compiled_actor_takes_any_number_of_agents_and_leaves_earlier_results_alone():
    actor = Actor(BehaviorSpec(SENSORS, ActionSpec(2, (3,))), NetworkSettings(hidden_units=8))
    compiled, random = CompiledActor(actor), np.random.default_rng(0)
    requests = [
        ([random.random((rows, *sensor.shape), np.float32) for sensor in SENSORS], mask, None)
        for rows, mask in [(3, np.eye(3, dtype=bool)), (3, None), (1, None), (7, None), (3, None)]
    ]
    for request, got in zip(requests, [compiled.run(*each) for each in requests], strict=True):
        expected = EagerActor(actor).run(*request)
        np.testing.assert_allclose(got.gaussian[0], expected.gaussian[0], atol=1e-5)
        np.testing.assert_allclose(got.branches[0], expected.branches[0], rtol=1e-4, atol=1e-5)
