"""Train every agent of a build with Stable-Baselines3's PPO, and export the policy for Unity.

python examples/stable_baselines3_ppo.py Ball.onnx 60000 tools/player.py --game ball
"""

import argparse

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecMonitor
from torch import nn

import samesight
from samesight.envs import EngineConfigurationChannel, UnityEnvironment, UnityVectorEnv


class AgentsAsVecEnv(VecEnv):
    """Stable-Baselines3 has a vector interface of its own. A scene with one agent needs only UnityGymnasiumEnv."""

    def __init__(self, agents):
        self.agents = agents
        super().__init__(agents.num_envs, agents.single_observation_space, agents.single_action_space)

    def reset(self):
        return self.agents.reset()[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        observations, rewards, terminated, truncated, info = self.agents.step(self.actions)
        infos = [{"TimeLimit.truncated": cut_short} for cut_short in truncated]
        for row in np.flatnonzero(terminated | truncated):
            infos[row]["terminal_observation"] = info["final_obs"][row]
        return observations, rewards.astype(np.float32), terminated | truncated, infos

    def close(self):
        self.agents.close()

    def get_attr(self, attr_name, indices=None):
        return [getattr(self.agents, attr_name)] * self.num_envs

    def set_attr(self, attr_name, value, indices=None):
        setattr(self.agents, attr_name, value)

    def env_method(self, method_name, *args, indices=None, **kwargs):
        return [getattr(self.agents, method_name)(*args, **kwargs)] * self.num_envs

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False] * self.num_envs


def main():
    parser = argparse.ArgumentParser(description="Train a build with Stable-Baselines3, and export the policy.")
    parser.add_argument("--port", type=int)
    parser.add_argument("model", help="the ONNX file to write")
    parser.add_argument("steps", type=int)
    parser.add_argument("build", help="a Unity build with one sensor, or a Python game such as game:ball")
    parser.add_argument("build_args", nargs=argparse.REMAINDER)
    args = parser.parse_args()

    clock = EngineConfigurationChannel()
    clock.set_configuration_parameters(time_scale=20)  # A build would otherwise run in real time.
    options = {"base_port": args.port, "additional_args": args.build_args, "side_channels": [clock]}
    with UnityEnvironment(args.build, **options) as unity:
        agents = UnityVectorEnv(unity, uint8_images=True)
        kind = "CnnPolicy" if agents.behavior_spec.observation_specs[0].is_image else "MlpPolicy"
        model = PPO(kind, VecMonitor(AgentsAsVecEnv(agents)), n_steps=128, batch_size=128, seed=0, verbose=1)
        model.learn(args.steps)

    # Stable-Baselines3 divides an image's bytes by 255 before these layers, which is the 0..1 that Unity feeds.
    policy = model.policy
    actor = nn.Sequential(policy.pi_features_extractor, policy.mlp_extractor.policy_net, policy.action_net)
    print("Wrote", samesight.export_policy(actor, agents.behavior_spec, args.model, trained_on=unity))


if __name__ == "__main__":
    main()
