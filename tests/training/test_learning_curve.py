import numpy as np
import pytest
import torch

from samesight.training.auto.learning_curve import LearningCurve

NOISE = 0.3


def follow(true_return, steps, seed=0, untrained=None, start=0):
    """Feed an episode every 100 steps. The one weight holds the step. Return the curve and where it ended."""
    random, actor = np.random.default_rng(seed), torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
    curve = LearningCurve(start, torch.zeros(3) if untrained is None else untrained)
    for step in range(start + 100, steps + 1, 100):
        actor.weight.fill_(step)
        curve.add(random.normal(true_return(step), NOISE, 1), step, actor)
        if curve.has_plateaued:
            break
    return curve, step


@pytest.mark.parametrize("seed", range(10))
def test_a_flat_start_is_never_a_plateau(seed):
    assert not follow(lambda step: 5, 500_000, seed)[0].has_plateaued


@pytest.mark.parametrize("seed", range(10))
def test_a_late_rise_is_waited_for_and_the_plateau_after_it_ends_the_run(seed):
    curve, step = follow(lambda step: np.interp(step, [100_000, 150_000], [0, 3]), 1_000_000, seed)
    assert curve.has_plateaued and 250_000 < step < 700_000


def test_a_slow_steady_rise_goes_on():
    assert not follow(lambda step: step / 100_000, 600_000)[0].has_plateaued


def test_a_resumed_run_remembers_how_its_first_episodes_did():
    untrained = torch.zeros(3)
    follow(lambda step: step / 5000, 10_000, untrained=untrained)
    assert follow(lambda step: 2, 200_000, untrained=untrained, start=10_000)[0].has_plateaued


def test_after_a_collapse_the_weights_from_the_peak_are_offered():
    curve, _ = follow(lambda step: np.interp(step, [0, 20_000, 28_000], [0, 5, 1]), 30_000)
    best = curve.better_than_latest()
    assert best.weights["weight"].item() == best.step == pytest.approx(20_000, abs=2000)


def test_while_the_return_rises_the_newest_weights_stay():
    assert follow(lambda step: step / 5000, 30_000)[0].better_than_latest() is None


def test_a_harder_lesson_is_compared_with_its_own_start():
    untrained = torch.zeros(3)
    follow(lambda step: 3, 10_000, untrained=untrained)
    curve, _ = follow(lambda step: min((step - 10_000) / 5000, 2), 200_000, untrained=untrained, start=10_000)
    assert curve.has_plateaued
