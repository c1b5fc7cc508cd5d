"""Small ONNX policies whose actions show what they were fed."""

import numpy as np
import onnx

from samesight.model.graph import GraphBuilder
from samesight.model.heads import add_discrete_outputs
from samesight.specs import ActionSpec


def echo_model(path, shape, *, scale=1.0, remembers=False):
    """Its continuous actions are its flattened input times `scale`; with memory, their sum over the episode."""
    builder, size = GraphBuilder(), int(np.prod(shape))
    builder.declare_constants(ActionSpec(size), size * remembers)
    values = builder.node("Mul", builder.node("Flatten", builder.input("obs_0", shape)), builder.constant(scale))
    if remembers:
        values = builder.node("Add", values, builder.node("Flatten", builder.input("recurrent_in", [1, size])))
        builder.output("recurrent_out", builder.node("Unsqueeze", values, axes=[1]), [1, size])
    for name in ("continuous_actions", "deterministic_continuous_actions"):
        builder.output(name, values, [size])
    onnx.save(builder.build(), path)
    return path


def logits_model(path, size):
    """Its input is the logits of its one branch."""
    builder = GraphBuilder()
    builder.declare_constants(ActionSpec(0, (size,)), 0)
    add_discrete_outputs(builder, [builder.input("obs_0", [size])])
    onnx.save(builder.build(), path)
    return path
