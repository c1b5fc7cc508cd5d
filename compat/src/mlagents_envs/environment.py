from mlagents_envs.base_env import ActionTuple, BaseEnv, BehaviorSpec, DecisionSteps, TerminalSteps
from samesight.envs.unity_environment import UnityEnvironment

__all__ = ["ActionTuple", "BaseEnv", "BehaviorSpec", "DecisionSteps", "TerminalSteps", "UnityEnvironment"]
