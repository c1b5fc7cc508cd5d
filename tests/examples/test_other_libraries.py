import subprocess
import sys

import numpy as np
import pytest
from torch import nn

import samesight
from samesight.envs import UnityGymnasiumEnv
from samesight.model.runner import OnnxPolicy
from tests.support import PLAYER, ROOT, free_port, played_return
from tests.wrappers.scenes import player


@pytest.fixture
def sb3():
    return pytest.importorskip("stable_baselines3", reason="needs the `examples` extra")


def run_example(name, *arguments, cwd):
    words = [sys.executable, ROOT / "examples" / name, *arguments]
    done = subprocess.run(list(map(str, words)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def actor_of(policy):
    return nn.Sequential(policy.pi_features_extractor, policy.mlp_extractor.policy_net, policy.action_net)


def test_the_side_channel_example_talks_both_ways(tmp_path):
    assert run_example("custom_side_channel.py", cwd=tmp_path).splitlines() == [
        "The game built meadow with walls [0.25, 0.5]",
        "The agent sees a wall of 0.5",
        "The game built canyon with walls [3.0, 5.5, 8.0]",
        "The agent sees a wall of 8.0",
    ]


@pytest.mark.slow
def test_the_stable_baselines3_example_learns_ball_and_its_export_plays_it(sb3, tmp_path):
    arguments = ["--port", free_port(), "Ball.onnx", 60_000, PLAYER, "--game", "ball"]
    run_example("stable_baselines3_ppo.py", *arguments, cwd=tmp_path)
    assert played_return(tmp_path / "Ball.onnx", "--game", "ball") >= 9


@pytest.mark.slow
def test_stable_baselines3_learns_ball_from_one_agent_with_its_defaults(sb3, tmp_path):
    with player("--game", "ball", "--agents", "1") as unity:
        env = UnityGymnasiumEnv(unity)
        model = sb3.PPO("MlpPolicy", env, seed=0).learn(40_000)
    path = samesight.export_policy(actor_of(model.policy), env.behavior_spec, tmp_path / "Ball.onnx")
    assert played_return(path, "--game", "ball") >= 9


@pytest.mark.slow
def test_an_exported_cnn_policy_chooses_as_stable_baselines3_does(sb3, tmp_path):
    with player("--game", "tower", "--agents", "1", "--shape", "3", "40", "50") as unity:
        env = UnityGymnasiumEnv(unity, uint8_images=True)
        model = sb3.PPO("CnnPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
        images = np.stack([env.reset()[0] for _ in range(64)])
    path = samesight.export_policy(actor_of(model.policy), env.behavior_spec, tmp_path / "Tower.onnx")
    expected = model.predict(images, deterministic=True)[0]
    assert len(set(expected)) > 1
    np.testing.assert_array_equal(OnnxPolicy(path, deterministic=True).act([images])[0].discrete[:, 0], expected)
