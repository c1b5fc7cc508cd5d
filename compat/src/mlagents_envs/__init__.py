"""The interface of Unity's `mlagents_envs` 1.1.0, implemented by Samesight."""

__version__ = "1.1.0"
__release_tag__ = "release_22"
