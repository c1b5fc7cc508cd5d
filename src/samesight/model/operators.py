"""Which ONNX operators Unity's inference engines run."""

import onnx

DEFAULT_DOMAINS = ("", "ai.onnx")

# Found in models that ship with Unity's package, or that its trainer exports.
IN_UNITY_MODELS = frozenset(
    """Add ArgMax Cast Clip Concat Constant Conv Div Exp Gemm Identity LSTM LeakyRelu Less Log MatMul MaxPool Mul
    Multinomial Pow RandomNormalLike ReduceMean ReduceSum Relu Reshape Sigmoid Slice Softmax Sqrt Squeeze Sub Tanh
    Transpose Unsqueeze""".split()  # noqa: SIM905
)
# In the manuals of both Barracuda (package 2.x) and Sentis (package 3.0 and later).
EVERY_ENGINE = IN_UNITY_MODELS | frozenset(
    """Abs And ArgMin AveragePool BatchNormalization Ceil ConstantOfShape Elu Equal Expand Flatten Floor Gather
    GlobalAveragePool GlobalMaxPool Greater InstanceNormalization LogSoftmax Max Mean Min Neg Not OneHot Or PRelu Pad
    RandomNormal RandomUniform RandomUniformLike Reciprocal ReduceMax ReduceMin ReduceProd Selu Shape Split Sum Tile
    TopK Where""".split()  # noqa: SIM905
)
SENTIS_ONLY = frozenset(
    "CumSum Einsum Erf GatherElements GreaterOrEqual HardSwish LayerNormalization Mod Range Sign Softplus".split()  # noqa: SIM905
)


def operators_of(model: onnx.ModelProto) -> set[str]:
    """The operators in the graph. One from outside the default domain has that domain in front."""
    return {
        node.op_type if node.domain in DEFAULT_DOMAINS else f"{node.domain}.{node.op_type}" for node in model.graph.node
    }


def opset_of(model: onnx.ModelProto) -> int:
    return next((opset.version for opset in model.opset_import if opset.domain in DEFAULT_DOMAINS), 0)


def is_flat(model: onnx.ModelProto) -> bool:
    """No loops, branches, functions or vendor operators: the graph ends in bounded time and opens no file."""
    return not model.functions and all(
        node.domain in DEFAULT_DOMAINS and not any(entry.HasField("g") or entry.graphs for entry in node.attribute)
        for node in model.graph.node
    )
