"""Which ONNX operators Unity's inference engines run."""

import onnx

DEFAULT_DOMAINS = ("", "ai.onnx")


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Found in models that ship with Unity's package, or that its trainer exports.
IN_UNITY_MODELS = _names(
    """Add ArgMax Cast Clip Concat Constant Conv Div Exp Gemm Identity LSTM LeakyRelu Less Log MatMul MaxPool Mul
    Multinomial Pow RandomNormalLike ReduceMean ReduceSum Relu Reshape Sigmoid Slice Softmax Sqrt Squeeze Sub Tanh
    Transpose Unsqueeze"""
)
# In the manuals of both Barracuda (package 2.x) and Sentis (package 3.0 and later).
EVERY_ENGINE = IN_UNITY_MODELS | _names(
    """Abs And ArgMin AveragePool BatchNormalization Ceil ConstantOfShape Elu Equal Expand Flatten Floor Gather
    GlobalAveragePool GlobalMaxPool Greater InstanceNormalization LogSoftmax Max Mean Min Neg Not OneHot Or PRelu Pad
    RandomNormal RandomUniform RandomUniformLike Reciprocal ReduceMax ReduceMin ReduceProd Selu Shape Split Sum Tile
    TopK Where"""
)
# In the manual of Sentis. Barracuda may lack them.
SENTIS_ONLY = _names(
    """Acos Acosh Asin Asinh Atan Atanh Bernoulli CastLike Celu Compress ConvTranspose Cos Cosh CumSum DepthToSpace
    Dropout Einsum Erf GatherElements GatherND GreaterOrEqual HardSigmoid HardSwish Hardmax IsInf IsNaN LRN
    LayerNormalization LessOrEqual Mod NonZero Range ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare
    Resize Round Scatter ScatterElements ScatterND Shrink Sign Sin Sinh Size Softplus Softsign SpaceToDepth Tan
    ThresholdedRelu"""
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
