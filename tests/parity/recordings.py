"""Recordings in which the test chooses what the engine fed the model, and what it wrote down."""

import numpy as np

from samesight import check
from samesight.model.runner import OnnxPolicy
from samesight.observations import png
from samesight.protocol import messages_pb2 as pb
from samesight.protocol.demo_writer import DemoWriter
from samesight.specs import ActionTuple
from tests.support import played_return

EPISODE = 10


def floats(values, order="chw", declared="chw"):
    sent = values.transpose(1, 2, 0) if order == "hwc" else values
    properties = {"chw": (1, 2, 2), "hwc": (2, 2, 1)}[declared] if values.ndim == 3 else ()
    observation = pb.ObservationProto(
        shape=sent.shape if declared == "hwc" else values.shape, dimension_properties=properties
    )
    observation.float_data.data.extend(sent.ravel().tolist())
    return observation


def compressed(values, name="Camera"):
    """One channel goes into the red plane alone, as a grid sensor puts it."""
    planes = np.zeros((3, *values.shape[1:]), np.uint8)
    planes[: len(values)] = np.round(values * 255)
    return pb.ObservationProto(
        shape=values.shape,
        dimension_properties=(1, 2, 2),
        compression_type=pb.PNG,
        compressed_data=png.encode(planes),
        name=name,
    )


def noise(count, shape, seed=0):
    """Pictures that cannot show their own order."""
    return np.random.default_rng(seed).integers(0, 256, (count, *shape)).astype(np.float32) / 255


def decisions(model, fed, *, deterministic=False, seed=0):
    """What a model does when it is fed these batches record by record, in episodes of `EPISODE` records."""
    policy, memory, taken = OnnxPolicy(model, deterministic=deterministic, seed=seed), None, []
    for row in range(len(fed[0])):
        actions, memory = policy.act([batch[row : row + 1] for batch in fed], None, memory if row % EPISODE else None)
        taken.append(actions)
    return ActionTuple(
        *(np.concatenate([getattr(each, kind) for each in taken]) for kind in ("continuous", "discrete"))
    )


def write_demo(path, action_spec, observations, actions):
    """`observations` has the messages of each sensor, and `actions` what was done after each record."""
    with DemoWriter(path, "UniversalBot?team=0", action_spec) as writer:
        for row, messages in enumerate(zip(*observations, strict=True)):
            info = pb.AgentInfoProto(observations=messages, done=row % EPISODE == EPISODE - 1)
            led_here = (actions.continuous[row - 1], actions.discrete[row - 1]) if row % EPISODE else ()
            writer.write(info, *led_here)
    return path


def record_in_player(model, path, *arguments):
    played_return(model, *arguments, "--episodes", 40, "--record", path)
    return path


def finding(cause, *arguments, **options):
    (found,) = (each for each in check(*arguments, **options).findings if each.cause == cause)
    return found
