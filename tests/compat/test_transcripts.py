"""Conversations of Unity's real C#, played back over a socket to a script that uses `mlagents_envs`."""

import json
from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import grpc
import numpy as np
import pytest
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.communicator_objects.unity_to_external_pb2_grpc import UnityToExternalProtoStub
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfigurationChannel
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.float_properties_channel import FloatPropertiesChannel
from mlagents_envs.side_channel.raw_bytes_channel import RawBytesChannel
from mlagents_envs.side_channel.stats_side_channel import StatsSideChannel

from samesight.protocol.channels import TRAINING_ANALYTICS_ID
from samesight.protocol.side_channels import unpack_frames
from tests.support import free_port


def load(shared, name):
    lines = (shared / "csharp" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    messages = [UnityMessageProto.FromString(bytes.fromhex(json.loads(line)["hex"])) for line in lines]
    return messages, json.loads((shared / "csharp" / f"{name}.expected.json").read_text(encoding="utf-8"))


def speak_as_the_engine(port, requests):
    options = [("grpc.enable_http_proxy", 0), ("grpc.initial_reconnect_backoff_ms", 100)]
    with grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel:
        exchange = UnityToExternalProtoStub(channel).Exchange
        return [exchange(request, wait_for_ready=index == 0, timeout=30) for index, request in enumerate(requests)]


def side_channels(expected):
    makers = {
        "engine_configuration": EngineConfigurationChannel,
        "environment_parameters": EnvironmentParametersChannel,
        "stats": StatsSideChannel,
        "raw_bytes": lambda: RawBytesChannel(UUID(expected["scene"]["raw_bytes_channel"])),
        "float_properties": FloatPropertiesChannel,
    }
    return {name: makers[name]() for name in expected["trainer"]["side_channels"]}


def check_steps(steps, wanted):
    for field in wanted.keys() - {"obs", "action_mask"}:
        np.testing.assert_array_equal(np.float32(getattr(steps, field)), np.float32(wanted[field]), err_msg=field)
    for batch, values in zip(steps.obs, wanted["obs"], strict=True):
        assert (batch.dtype, len(batch)) == (np.float32, len(wanted["agent_id"]))
        np.testing.assert_array_equal(batch.ravel(), np.float32(values).ravel())
    if "action_mask" in wanted:
        assert (steps.action_mask and [branch.tolist() for branch in steps.action_mask]) == wanted["action_mask"]


def make_call(env, channels, call, sends):
    for send in sends:
        arguments = [bytes.fromhex(send["args"][0])] if send["channel"] == "raw_bytes" else send["args"]
        getattr(channels[send["channel"]], send["method"])(*arguments)
    for behavior, actions in call.get("actions", {}).items():
        env.set_actions(behavior, ActionTuple(np.array(actions["continuous"]), np.array(actions["discrete"])))
    getattr(env, call["call"])()


def check_call(env, channels, call):
    assert set(env.behavior_specs) == set(call["get_steps"])
    for behavior, wanted in call["get_steps"].items():
        for steps, kind in zip(env.get_steps(behavior), ("decision", "terminal"), strict=True):
            check_steps(steps, wanted[kind])
    if channels:
        stats = channels["stats"].get_and_reset_stats()
        wanted = {key: [(np.float32(value), how) for value, how in rows] for key, rows in call["stats"].items()}
        assert {key: [(value, how.name) for value, how in rows] for key, rows in stats.items()} == wanted
        assert [data.hex() for data in channels["raw_bytes"].get_and_clear_received_messages()] == call["raw_bytes"]
        assert channels["float_properties"].get_property_dict_copy() == call["float_properties"]


def described(spec):
    sensors = [
        {
            "name": sensor.name,
            "shape": list(sensor.shape),
            "dimension_property": list(sensor.dimension_property),
            "observation_type": sensor.observation_type.value,
        }
        for sensor in spec.observation_specs
    ]
    size, branches = spec.action_spec
    return {"observations": sensors, "continuous_size": size, "discrete_branches": list(branches)}


def meaning(reply):
    """What an engine takes from a reply."""
    start, step = reply.unity_input.rl_initialization_input, reply.unity_input.rl_input
    actions = {
        behavior: [(list(action.continuous_actions), list(action.discrete_actions)) for action in entry.value]
        for behavior, entry in step.agent_actions.items()
    }
    actions = {behavior: rows for behavior, rows in actions.items() if any(any(a) or any(b) for a, b in rows)}
    frames = [frame for frame in unpack_frames(step.side_channel) if frame[0] != TRAINING_ANALYTICS_ID]
    return reply.header.status, start.seed, start.num_areas, start.capabilities, step.command, actions, frames


@pytest.mark.parametrize(
    ("name", "truth", "options"),
    [
        ("hybrid", "hybrid", {}),
        ("teams", "teams", {}),
        ("visual", "visual_fixed", {}),  # What Unity's own Python reads from a package with the fix.
        ("visual", "visual", {"images_as_sent": True}),
        ("visual_fixed", "visual_fixed", {"image_order": "chw"}),  # A patched package announces the old version.
        ("visual_fixed", "visual_fixed", {"images_as_sent": True}),
    ],
    ids=str,
)
def test_a_script_gets_and_sends_what_it_did_with_unitys_package(shared, name, truth, options):
    messages, expected, port = load(shared, name)[0], load(shared, truth)[1], free_port()
    trainer, channels = expected["trainer"], side_channels(expected)
    options = {"seed": trainer["seed"], "num_areas": trainer["num_areas"], **options}
    with ThreadPoolExecutor(1) as engine:
        replies = engine.submit(speak_as_the_engine, port, messages[::2])
        with UnityEnvironment(base_port=port, side_channels=list(channels.values()), **options) as env:
            for number, call in enumerate(expected["calls"]):
                sends = [send for send in trainer.get("sends", ()) if send["before_call"] == number]
                make_call(env, channels, call, sends)
                check_call(env, channels, call)
            assert env.academy_capabilities.hybridActions
    assert {name: described(spec) for name, spec in env.behavior_specs.items()} == expected["behavior_specs"]
    assert list(map(meaning, replies.result())) == list(map(meaning, messages[1::2]))
