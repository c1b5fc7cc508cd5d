"""Our engine against whole conversations and a recording of Unity's real C#."""

import json

import pytest

from samesight.engine import Academy
from samesight.engine.trainer_link import PACKAGE_VERSION
from samesight.protocol import messages_pb2 as pb
from samesight.protocol.varints import read_varint
from tests.engine.scenes import Scene
from tests.engine.trainers import scripted_server, unpack_pngs

SAMPLED = slice(5, 8)  # Where a Soccer agent's vector holds mass, noise and size.


def comparable(data):
    message = pb.UnityMessageProto.FromString(data)
    for name, infos in message.unity_output.rl_output.agentInfos.items():
        for info in infos.value:
            unpack_pngs(info.observations)
            if name.startswith("Soccer"):
                del info.observations[0].float_data.data[SAMPLED]
    return message


def unity_events(expected):
    """Up to the trainer's goodbye, after which Unity finishes its tick and we do not."""
    events = expected["engine_events"]
    last = max((index for index, event in enumerate(events) if event[1] == "exchange"), default=len(events))
    return [event[:3] if event[1] == "episode_begin" else event for event in events[:last] if event[1] != "exchange"]


@pytest.mark.parametrize("name", ["hybrid", "teams", "visual_fixed"])
def test_scene_sends_unitys_messages_and_calls_hooks_in_its_order(shared, name):
    expected = json.loads((shared / f"csharp/{name}.expected.json").read_text(encoding="utf-8"))
    lines = (shared / f"csharp/{name}.jsonl").read_text(encoding="utf-8").splitlines()
    messages = [bytes.fromhex(json.loads(line)["hex"]) for line in lines]

    with scripted_server(messages[1::2]) as (port, requests), Academy.connect(port) as academy:
        scene = Scene(academy, expected["scene"])
        while academy.running:
            scene.run_tick()

    unitys = [comparable(each) for each in messages[::2]]
    unitys[0].unity_output.rl_initialization_output.package_version = PACKAGE_VERSION
    assert scene.events == unity_events(expected)
    for index, (ours, theirs) in enumerate(zip(requests, unitys, strict=True)):
        assert comparable(ours) == theirs, f"message {index}"
    assert (academy.seed, academy.num_areas) == (expected["trainer"]["seed"], expected["trainer"]["num_areas"])


def parsed_demo(path):
    data = path.read_bytes()
    meta, at, parts = pb.DemonstrationMetaProto.FromString(data[1 : 1 + data[0]]), 33, []
    for kind in [pb.BrainParametersProto] + [pb.AgentInfoActionPairProto] * meta.number_steps:
        size, at = read_varint(data, at)
        parts.append(kind.FromString(data[at : at + size]))
        at += size
    return [meta, *parts]


def test_recorder_writes_the_file_that_unity_wrote(shared, tmp_path):
    expected = json.loads((shared / "csharp/visual.demo.expected.json").read_text(encoding="utf-8"))
    path = tmp_path / f"{expected['scene']['demonstration_name']}.demo"

    with Academy() as academy:
        scene = Scene(academy, expected["scene"])
        scene.agents["d0"].record(path)
        for _ in range(expected["scene"]["ticks"]):
            scene.run_tick()

    assert scene.events == unity_events(expected)
    assert parsed_demo(path) == parsed_demo(shared / "csharp/visual_fixed.demo")
