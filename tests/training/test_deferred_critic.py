"""While the game is slow, the critic and the reward signals train beside it, and the run stays the same."""

import threading
import time

import pytest
import torch
from safetensors.torch import load_file

from samesight.algorithms.deferred_critic import DeferredCritic
from samesight.training import trainer
from tests.training import toy

SMALL = {"network_settings": {"hidden_units": 8}}
CONFIGS = {
    "ppo": toy.config(),
    "poca": toy.config("poca"),
    "memory": toy.config(network_settings={"memory": {"sequence_length": 4, "memory_size": 8}}),
    "signals": toy.config(reward_signals={"extrinsic": {}, "rnd": SMALL, "curiosity": SMALL}),
}


@pytest.fixture
def critic_threads(monkeypatch):
    """The thread of each deferred update. Each starts late, so that the game and the normalizer have moved on."""
    threads, original = [], DeferredCritic._train_critic

    def late(self, batches):
        threads.append(threading.current_thread())
        time.sleep(0.02)
        original(self, batches)

    monkeypatch.setattr(DeferredCritic, "_train_critic", late)
    return threads


@pytest.mark.parametrize("config", CONFIGS.values(), ids=CONFIGS)
def test_deferring_changes_no_weight_and_no_optimizer_state(here, monkeypatch, critic_threads, config):
    def tensors(run_id, idle_share):
        monkeypatch.setattr(trainer.IdleMeter, "share", lambda _: idle_share)
        result = toy.train(config, run_id=run_id)
        return load_file(result.folder / "Toy" / f"Toy-{result.steps['Toy']}.safetensors")

    joint = tensors("joint", 0.0)
    assert set(critic_threads) <= {threading.main_thread()}
    critic_threads.clear()
    torch.testing.assert_close(tensors("deferred", 1.0), joint, atol=0, rtol=0)
    assert len(critic_threads) >= 2 and threading.main_thread() not in critic_threads


def test_a_game_that_leaves_the_core_idle_gets_a_deferred_critic(here, critic_threads):
    toy.train(toy.config(max_steps=200), lambda academy: academy.on_step(lambda: time.sleep(0.04)))
    assert critic_threads


@pytest.mark.parametrize("kind", ["ppo", "poca"])
def test_a_deferred_step_whose_gradient_is_not_finite_is_reported(here, monkeypatch, caplog, kind):
    monkeypatch.setattr(trainer.IdleMeter, "share", lambda _: 1.0)
    toy.train(CONFIGS[kind], toy.from_step(10, paid=1e30))
    assert caplog.text.count("a gradient step was left out") == 1
