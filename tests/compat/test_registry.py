import json
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from mlagents_envs import envs
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.envs import pettingzoo_env_factory
from mlagents_envs.exception import UnityEnvironmentException
from mlagents_envs.registry import UnityEnvRegistry
from mlagents_envs.registry.base_registry_entry import BaseRegistryEntry

from tests.support import PLAYER, free_port


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The address of a loopback server that serves `tmp_path`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def write_manifest(folder, url):
    entry = {"expected_reward": 10, "description": "A ball", "additional_args": ["--game", "ball"]}
    entry |= {"linux_url": url, "darwin_url": url, "win_url": url, "tmp_dir": str(folder / "cache")}
    (folder / "manifest.yaml").write_text(json.dumps({"environments": [{"Ball": entry}]}), encoding="utf-8")
    return folder / "manifest.yaml"


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in for a build is a shell script")
def test_a_build_is_downloaded_once_and_started(site, tmp_path):
    with zipfile.ZipFile(tmp_path / "ball.zip", "w") as archive:
        archive.writestr("Ball/Ball.x86_64", f'#!/bin/sh\nexec "{sys.executable}" "{PLAYER}" "$@"\n')
    write_manifest(tmp_path, f"{site}/ball.zip")
    registry = UnityEnvRegistry()
    registry.register_from_yaml(f"{site}/manifest.yaml")
    assert (list(registry), registry["Ball"].expected_reward) == (["Ball"], 10)
    for _ in range(2):
        with registry["Ball"].make(base_port=free_port(), additional_args=["--agents", "3"]) as env:
            env.reset()
            assert len(env.get_steps("Ball?team=0")[0]) == 3
        (tmp_path / "ball.zip").unlink(missing_ok=True)


@pytest.mark.parametrize("name", ["missing.zip", "manifest.yaml"])
def test_a_failed_download_names_its_address_and_leaves_no_build(site, tmp_path, name):
    registry = UnityEnvRegistry()
    registry.register_from_yaml(write_manifest(tmp_path, f"{site}/{name}"))
    with pytest.raises(UnityEnvironmentException, match=name):
        registry["Ball"].make()
    assert not any(path.is_dir() for path in (tmp_path / "cache" / "ml-agents-binaries" / "binaries").iterdir())


def test_a_manifest_is_read_only_when_it_is_needed(tmp_path):
    (tmp_path / "broken.yaml").write_text("environments: 3", encoding="utf-8")
    registry = UnityEnvRegistry()
    registry.register_from_yaml(tmp_path / "broken.yaml")
    registry.register_from_yaml(write_manifest(tmp_path, None))
    assert registry["Ball"].description == "A ball"
    with pytest.raises(UnityEnvironmentException, match=r"broken\.yaml is not a manifest"):
        len(registry)
    registry.clear()
    assert "Ball" not in registry


def test_a_factory_makes_an_aec_environment_from_the_registry(monkeypatch):
    class Builtin(BaseRegistryEntry):
        def make(self, **kwargs):
            return UnityEnvironment("game:ball", **kwargs)

    registry = UnityEnvRegistry()
    registry.register(Builtin("3DBall", 10, "A ball"))
    monkeypatch.setattr(pettingzoo_env_factory, "default_registry", registry)
    env = envs.ThreeDBall.env(seed=1)
    assert env.observation_space(env.agent_selection).contains(env.last()[0])
    assert "EngineConfigurationChannel" in env.side_channel
    env.close()
