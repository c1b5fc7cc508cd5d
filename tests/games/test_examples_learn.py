"""Outside games, trained and then played from the exported file."""

import os
import re
import subprocess
import sys

import pytest

import samesight
from tests.support import ROOT, run_cli

pytestmark = pytest.mark.slow
EXAMPLES = ROOT / "examples"


def test_cartpole_reaches_its_threshold_in_training_and_in_play(tmp_path):
    env = "gym:CartPole-v1"
    result = run_cli("train", EXAMPLES / "cartpole.yaml", "--env", env, "--run-id", "pole", "--seed", 0, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert float(re.findall(r"Mean Reward: (\d+\.\d+)", result.stdout)[-1]) >= 475
    assert samesight.play(tmp_path / "results/pole/CartPole-v1.onnx", env, episodes=100, seed=1).mean >= 475


def test_a_gymnasium_environment_learns_from_pixels(tmp_path):
    env = "gym:tests.games.gym_envs:Quadrant-v0"
    settings = {
        "hyperparameters": {"batch_size": 64, "buffer_size": 256, "learning_rate": 0.002},
        "network_settings": {"hidden_units": 64, "num_layers": 1},
        "max_steps": 6000,
    }
    samesight.train({"behaviors": {"Quadrant-v0": settings}}, env=env, results_dir=tmp_path, run_id="pixels", seed=0)
    assert samesight.play(tmp_path / "pixels/Quadrant-v0.onnx", env, episodes=200, seed=1).mean >= 0.9


def test_the_pygame_example_trains_and_then_plays(tmp_path):
    pytest.importorskip("pygame")
    result = subprocess.run(
        [sys.executable, EXAMPLES / "pygame_catch.py"],
        cwd=tmp_path,
        env={**os.environ, "SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert float(result.stdout.rpartition("Mean return in play:")[2]) >= 0.8
