"""Unity's 39 example configs, against the parser of mlagents 1.1.0."""

import json
import os

import pytest

from samesight.config.load import dump_options, load_options, options_as_dict
from tests.config.peer import DIGESTS, digest, peer_settings
from tests.config.samples import FULL

RECORDED = json.loads(DIGESTS.read_text(encoding="utf-8"))
needs_peer = pytest.mark.skipif(
    "SAMESIGHT_PEER" not in os.environ, reason="needs SAMESIGHT_PEER, a virtual environment with mlagents 1.1.0"
)


def test_all_are_recorded(shared):
    assert len(RECORDED) == len(list(shared.glob("unity/configs/*/*.yaml"))) == 39


@pytest.mark.parametrize("name", RECORDED)
def test_settings_are_those_recorded_from_mlagents(shared, name):
    assert digest(options_as_dict(load_options(shared / "unity/configs" / name))) == RECORDED[name]


@needs_peer
@pytest.mark.slow
@pytest.mark.parametrize("name", RECORDED)
def test_settings_are_those_of_a_live_mlagents(shared, name):
    path = shared / "unity/configs" / name
    assert options_as_dict(load_options(path)) == peer_settings(path)


@needs_peer
def test_mlagents_reads_our_configuration_file(load, tmp_path):
    options = load(FULL.replace("    trainer_type: sac\n", ""), run_id="no", seed=3).with_seed()
    (stored := tmp_path / "configuration.yaml").write_text(dump_options(options), encoding="utf-8")
    assert peer_settings(stored) == options_as_dict(options)
