"""What ONNX's node tests leave out, against ONNX Runtime: older opsets, open dimensions, control
flow, functions and ONNX Runtime's own ops. Each case is compiled once and run at several sizes.

A case is an opset, its inputs and a body in ONNX's text form. Each capital in a dimension takes a
new size in each run.
"""

# ruff: noqa: E501

import re

import numpy as np
import pytest
from onnx_runs import assert_matches, onnx, onnx_runtime, prepare, run_folders

SIZES = [{"N": 2, "S": 5, "T": 7}, {"N": 1, "S": 9, "T": 4}, {"N": 3, "S": 6, "T": 11}]
IMAGE = "float[N,4,S,T] x"
CUBE = "float[N,S,T] x"


def ints(name, *values):
    return f"{name} = Constant<value = int64[{len(values)}] {{{str(list(values))[1:-1]}}}>() "


def floats(name, *values):
    return f"{name} = Constant<value = float[{len(values)}] {{{str(list(values))[1:-1]}}}>() "


def scalar(name, value, kind="int64"):
    return f"{name} = Constant<value = {kind} {{{value}}}>() "


def layer(op, gates, attributes, outputs="y, z", opset=14, extra=""):
    inputs = f"float[S,N,3] x, float[2,{gates * 4},3] w, float[2,{gates * 4},4] r, float[2,{gates * 8}] b"
    node = (
        f'{op}<hidden_size = 4, direction = "bidirectional"{attributes}>(x, w, r, b, n, h{extra})'
    )
    return opset, inputs + ", int32[N] n, float[2,N,4] h, float[2,12] p", f"{outputs} = {node}"


def resize(opset, attributes, scales=(1.0, 1.0, 1.7, 0.6)):
    roi = "e = Constant<value = float[0] {}>() " if opset > 10 else ""
    op = "Upsample" if opset < 10 else "Resize"
    node = f"{op}<{attributes}>(x, {'e, ' if roi else ''}s)"
    return opset, IMAGE, roi + floats("s", *scales) + f"y = {node}"


LOOP = "(int64 i, bool c, float[] a) => (bool d, float[] b, float[] r)"
HEADS = "float[N,S,16] q, float[N,S,16] k, float[N,S,16] v"

# fmt: off
CASES = {
    "softmax 11 merges the last axes": (11, CUBE, "y = Softmax(x) z = LogSoftmax<axis = 0>(x) u = Hardmax(x)"),
    "softmax 13": (13, CUBE, "y = Softmax<axis = 1>(x) z = LogSoftmax<axis = 0>(x) u = Hardmax(x)"),
    "clip 7": (7, CUBE, "y = Clip<min = -0.5>(x) z = Clip<max = 0.25>(x)"),
    "pad 7": (7, CUBE, 'y = Pad<pads = [0, 1, 2, 1, -1, 0], value = 3.0>(x) z = Pad<pads = [0, 3, 1, 0, 2, 3], mode = "reflect">(x)'),
    "pad 19": (19, CUBE, ints("p", 2, 3) + ints("a", -1) + 'y = Pad<mode = "wrap">(x, p, "", a) z = Pad<mode = "edge">(x, p, "", a)'),
    "slice 7": (7, CUBE, "y = Slice<starts = [1, -3], ends = [1000, -1], axes = [2, 1]>(x)"),
    "slice backwards": (13, CUBE, ints("s", -2, 100) + ints("e", -(2**63) + 2, 1) + ints("a", 1, 2) + ints("t", -2, -3) + "y = Slice(x, s, e, a, t)"),
    "split 7": (7, IMAGE, "y, z = Split<axis = 1, split = [1, 3]>(x) u, v = Split<axis = 1>(x)"),
    "split 18": (18, CUBE, "y, z = Split<axis = 2, num_outputs = 2>(x)"),
    "squeeze 11": (11, CUBE, "y = Unsqueeze<axes = [-1, 1]>(x) z = Squeeze<axes = [1]>(y)"),
    "reduce 11": (11, CUBE, "y = ReduceSum<axes = [-1, 0], keepdims = 0>(x) z = ReduceMean(x) u = ReduceLogSumExp<axes = [1]>(x) v = ReduceL2<axes = [2]>(x)"),
    "top k 7": (7, CUBE, "y, z = TopK<k = 3, axis = 1>(x)"),
    "top k of a dimension": (18, CUBE, "k = Shape<end = 1>(x) y, z = TopK<largest = 0>(x, k)"),
    "dropout 7": (7, CUBE, "y = Dropout<ratio = 0.3>(x)"),
    "batch norm 7 by place": (7, "float[N,3,2] x, float[3,2] s", "t = Abs(s) y = BatchNormalization<spatial = 0>(x, s, s, s, t)"),
    "instance norm": (7, IMAGE + ", float[4] s", "y = InstanceNormalization(x, s, s) z = LRN<size = 3>(x)"),
    "group norm 21": (21, IMAGE + ", float[4] s", "y = GroupNormalization<num_groups = 2>(x, s, s)"),
    "layer norm": (17, "float[N,S,3,4] x, float[3,4] s", "y, z, u = LayerNormalization<axis = 2>(x, s, s)"),
    "gemm 7": (7, "float[S,N] a, float[T,S] b, float[T] c", "y = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = 2.0>(a, b, c)"),
    "one hot 9": (9, "int64[N,S] x", scalar("d", 3) + floats("t", 2.0, 5.0) + "y = OneHot<axis = 1>(x, d, t)"),
    "upsample 7": (7, IMAGE, 'y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x) z = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 3.0]>(x)'),
    "upsample 9": resize(9, 'mode = "linear"', (1.0, 1.0, 2.5, 2.0)),
    "resize 10 nearest": resize(10, 'mode = "nearest"'),
    "resize 10 linear": resize(10, 'mode = "linear"'),
    "resize 11 nearest": resize(11, 'coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor"'),
    "resize 13 cubic": resize(13, 'mode = "cubic", exclude_outside = 1, cubic_coeff_a = -0.5'),
    "resize 13 corners": resize(13, 'mode = "linear", coordinate_transformation_mode = "align_corners"'),
    "resize to another's size": (18, IMAGE + ", float[N,4,T,S] w", 's = Shape(w) y = Resize<mode = "linear">(x, "", "", s) z = Resize(x, "", "", s)'),
    "convolutions": (11, IMAGE + ", float[4,2,3,2] w", 'y = Conv<auto_pad = "SAME_LOWER", strides = [2, 3], group = 2>(x, w) z = Conv<auto_pad = "SAME_UPPER", group = 2>(x, w)'),
    "transposed convolutions": (11, IMAGE + ", float[4,2,3,4] w", 'y = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2, 3], group = 2>(x, w) z = ConvTranspose<pads = [2, 0, 1, 3], strides = [2, 2], output_padding = [1, 0], dilations = [2, 1]>(x, w)'),
    "max pool": (12, IMAGE, "y, z = MaxPool<kernel_shape = [3, 2], strides = [2, 3], pads = [1, 0, 1, 1], ceil_mode = 1, storage_order = 1>(x)"),
    "average pool 7": (7, IMAGE, 'y = AveragePool<kernel_shape = [3, 2], strides = [2, 2], auto_pad = "SAME_UPPER">(x)'),
    "average pool 19": (19, IMAGE, "y = AveragePool<kernel_shape = [2, 2], dilations = [2, 2], strides = [3, 2], pads = [1, 0, 0, 1], ceil_mode = 1, count_include_pad = 1>(x)"),
    "grid sample 16": (16, IMAGE + ", float[N,T,3,2] g", 'y = GridSample<mode = "bilinear", padding_mode = "reflection">(x, g) z = GridSample<mode = "bicubic", align_corners = 1>(x, g)'),
    "roi align 10": (10, IMAGE + ", float[S,2] c", "a = Abs(c) e = Exp(a) r = Concat<axis = 1>(a, e) n = ArgMax<axis = 1, keepdims = 0>(r) b = Sub(n, n) y = RoiAlign<output_height = 2, output_width = 3>(x, r, b)"),
    "einsum": (12, "float[N,S,S] a, float[1,S,T] b, float[T] c", 'y = Einsum<equation = "...ii,...ij,j->j...">(a, b, c) z = Einsum<equation = "bij,bkj">(a, a)'),
    "rnn": layer("RNN", 1, ', activations = ["LeakyRelu", "HardSigmoid"], activation_alpha = [0.1, 0.3], activation_beta = [0.4]', opset=7),
    "gru": layer("GRU", 3, ", clip = 0.7"),
    "gru with a linear reset": layer("GRU", 3, ", linear_before_reset = 1"),
    "lstm": layer("LSTM", 4, "", "y, z, u", extra=", h, p"),
    "shape arithmetic": (13, CUBE, scalar("i", 0) + scalar("j", 1) + ints("a", 0) + ints("m", -1) + "s = Shape(x) n = Gather(s, i) l = Gather(s, j) p = Mul(n, l) q = Unsqueeze(p, a) t = Concat<axis = 0>(q, m) y = Reshape(x, t) z = Range(n, p, j) u = Flatten<axis = 2>(x) v = Tile(x, s)"),
    "one name for two sizes": (13, "float[N,1] a, float[1,S] b", "y = Add(a, b) s = Shape(y) z = Expand(a, s)"),
    "data decides the shape": (18, CUBE, scalar("o", 0.0, "float") + "m = Greater(x, o) y = NonZero(m) t = Transpose(y) z = GatherND(x, t) r = Round(z) u, v = Unique<sorted = 0>(r)"),
    "suppression": (11, "float[N,T,4] b, float[N,S,T] s", scalar("k", 3) + scalar("t", 0.2, "float") + "y = NonMaxSuppression(b, s, k, t, t)"),
    "if on data": (16, CUBE, scalar("o", 0.0, "float") + "s = ReduceSum<keepdims = 0>(x) c = Greater(s, o) y = If(c) <then_branch = a () => (float[] r) {r = Transpose(x)}, else_branch = b () => (float[] q) {q = Concat<axis = 1>(x, x)}>"),
    "if on a shape": (16, CUBE, ints("o", 1) + "n = Shape<end = 1>(x) c = Equal(n, o) y = If(c) <then_branch = a () => (float[] r) {r = Neg(x)}, else_branch = b () => (float[] q) {q = Abs(x)}>"),
    "for loop": (16, CUBE, scalar("j", 1) + f's = Shape(x) n = Gather(s, j) y, z = Loop(n, "", x) <body = g {LOOP} {{d = Identity(c) b = Add(a, x) r = Gather<axis = 1>(b, i)}}>'),
    "while loop": (16, CUBE, scalar("t", 1, "bool") + scalar("m", 40.0, "float") + f'y, z = Loop("", t, x) <body = g {LOOP} {{b = Add(a, a) r = ReduceL1<keepdims = 0>(a) d = Less(r, m)}}>'),
    "loop that grows": (16, CUBE, scalar("n", 3) + f'y, z = Loop(n, "", x) <body = g {LOOP} {{d = Identity(c) b = Concat<axis = 2>(a, x) r = ReduceMax<axes = [2]>(b)}}>'),
    "scan": (16, CUBE + ", float[N,T] h", "y, z = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1], body = g (float[] a, float[] e) => (float[] b, float[] r) {b = Add(a, e) r = Mul(b, h)}>(h, x)"),
    "sequences": (17, IMAGE, scalar("i", -2) + "s = SplitToSequence<axis = 1, keepdims = 0>(x) y = SequenceAt(s, i) e = SequenceErase(s) t = SequenceInsert(e, y, i) z = ConcatFromSequence<axis = -1, new_axis = 1>(t) u = SequenceLength(t)"),
    "functions": (18, CUBE, "y = local.Outer<slope = 0.5>(x) z = local.Outer(x)"),
    # Weights are u8: on AVX2, ONNX Runtime saturates its sums of u8 times i8.
    "long integer product": (13, "uint8[N,S,700] a, uint8[700,20] b, uint8 c, uint8[20] d", "y = MatMulInteger(a, b, c, d)"),
    "integer convolution": (13, "uint8[N,40,S,T] a, uint8[6,40,3,3] b, uint8 c", "y = ConvInteger<pads = [1, 1, 1, 1]>(a, b, c, c)"),
    "skip layer norm": (17, HEADS + ", float[16] s", 'y, "", "", z = com.microsoft.SkipLayerNormalization(q, k, s, s, s) u = com.microsoft.SkipSimplifiedLayerNormalization(q, v, s)'),
    "fused activations": (17, HEADS + ", float[16] s", "y = com.microsoft.BiasGelu(q, s) z = com.microsoft.FastGelu(q, s) u = com.microsoft.QuickGelu(q) w = com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>(k, v)"),
    "embed layer norm": (17, "int32[N,S] i, float[12,8] e, float[8] s", "y, count = com.microsoft.EmbedLayerNormalization(i, i, e, e, e, s, s)"),
    "packed attention": (17, "float[N,S,8] x, float[8,24] w, float[24] b, int32[N] n", "y = com.microsoft.Attention<num_heads = 2>(x, w, b, n) z = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, b)"),
    "multi-head attention": (17, HEADS + ", float[48] b, int32[N] n, float[N,2,T,8] p", 'y = com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, v, b, n) z, u, w = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(q, k, v, "", "", "", p, p)'),
    "group query attention": (17, "float[1,S,64] q, float[1,S,32] k, float[1,S,32] v, float[1,2,T,16] p, float[32,8] c", ints("o", 1) + "s = Shape<start = 1, end = 2>(q) t = Shape<start = 2, end = 3>(p) a = Add(s, t) l = Sub(a, o) m = Cast<to = 6>(l) n = Cast<to = 6>(a) y, z, u = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1, local_window_size = 3>(q, k, v, p, p, m, n, c, c)"),
    "rotary embedding": (17, "float[N,S,16] x, int64[N,S] i, float[32,4] c", "y = com.microsoft.RotaryEmbedding<interleaved = 1>(x, i, c, c)"),
    "causal attention with a past": (23, "float[N,4,S,8] q, float[N,2,S,8] k, float[N,2,T,8] p", 'y, z, u = Attention<is_causal = 1>(q, k, k, "", p, p)'),
    "dynamically quantized product": (17, "float[N,S,40] a, uint8[40,6] b, float[6] s", 'y = com.microsoft.DynamicQuantizeMatMul(a, b, s, "", s)'),
    "quantized layers": (17, "uint8[N,4,S,T] a, uint8[4,1,1] b, uint8 c, uint8[N,9] m, uint8[5,9] n", scalar("s", 0.0371, "float") + scalar("t", 0.0903, "float") + "y = com.microsoft.QLinearAdd(a, s, c, b, s, c, t, c) z = com.microsoft.QLinearGlobalAveragePool(a, s, c, t, c) u = com.microsoft.QGemm<transB = 1>(m, s, c, n, t, c)"),
    "quantized pools and activations": (17, "uint8[N,4,S,T] a, uint8 c", scalar("s", 0.0371, "float") + scalar("t", 0.0213, "float") + "y = com.microsoft.QLinearSigmoid(a, s, c, t, c) z = com.microsoft.QLinearLeakyRelu<alpha = 0.3>(a, s, c, t, c) u = com.microsoft.QLinearAveragePool<kernel_shape = [3, 2], strides = [2, 1], pads = [1, 0, 1, 1]>(a, s, c, t, c) v = com.microsoft.QLinearAveragePool<kernel_shape = [2, 2], channels_last = 1>(a, s, c, t, c) w = com.microsoft.QLinearGlobalAveragePool<channels_last = 1>(a, s, c, t, c)"),
    "quantized joins": (17, "uint8[N,S,T] a, uint8[N,S,T] b, uint8 c, uint8 d", scalar("s", 0.0371, "float") + scalar("t", 0.0903, "float") + "y = com.microsoft.QLinearConcat<axis = -2>(t, c, a, s, d, b, t, c) m = Less(a, b) z = com.microsoft.QLinearWhere(m, a, s, c, b, t, d, t, c)"),
    "quantized softmax": (17, "uint8[N,S,T] a, uint8 c", scalar("s", 0.0371, "float") + scalar("t", 1 / 256, "float") + scalar("o", 0, "uint8") + "y = com.microsoft.QLinearSoftmax<axis = 1, opset = 13>(a, s, c, t, o) z = com.microsoft.QLinearSoftmax<axis = 1, opset = 11>(a, s, c, t, o)"),
}
# fmt: on

FUNCTIONS = """
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Outer <slope: float = 0.125> (x) => (y) { t = local.Inner<leak: float = @slope>(x) y = Add(t, x) }
<domain: "local", opset_import: ["" : 18]>
Inner <leak> (x) => (y) { y = LeakyRelu<alpha: float = @leak>(x) }
"""


def parse(opset, inputs, body):
    """The outputs are the names from u to z that the outermost nodes give."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1, "local" : 1]>'
    functions = FUNCTIONS if "local." in body else ""
    model = onnx.parser.parse_model(f"{header} g ({inputs}) => () {{ {body} }} {functions}")
    names = [name for node in model.graph.node for name in node.output]
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n and n in "uvwxyz")
    return model


def random_inputs(model, sizes):
    """Wide integers lie between 1 and 4, so that they serve as lengths and as indices."""
    generator = np.random.default_rng(sum(sizes.values()))
    for port in model.graph.input:
        kind = port.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in kind.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        if dtype.kind == "f":
            yield generator.standard_normal(shape).astype(dtype)
        else:
            bounds = (0, 256) if dtype.itemsize == 1 else (1, 5)
            yield generator.integers(*bounds, shape).astype(dtype)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("ops")
    models = {name: parse(*case) for name, case in CASES.items()}
    sets = {name: [list(random_inputs(models[name], sizes)) for sizes in SIZES] for name in CASES}
    for port in models["one name for two sizes"].graph.input:
        for dim in filter(lambda dim: dim.dim_param, port.type.tensor_type.shape.dim):
            dim.dim_param = "size"
    folders = [prepare(root / re.sub(r"\W", "_", name), models[name], sets[name]) for name in CASES]
    outcomes = dict(zip(CASES, run_folders(folders), strict=True))
    return {name: (models[name], sets[name], outcomes[name]) for name in CASES}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(runs, name):
    model, data_sets, outcome = runs[name]
    expected = onnx_runtime(model)
    for number, inputs in enumerate(data_sets):
        assert_matches(outcome.outputs(number), expected(inputs), 1e-4, 1e-5)


@pytest.mark.parametrize(
    ("bits", "depth", "has_zero_points", "level"),
    [(4, 96, False, 4), (4, 96, True, 4), (8, 64, False, 4), (4, 80, True, 4), (4, 96, True, 0)],
)
def test_block_weights(tmp_path, bits, depth, has_zero_points, level):
    """The inputs are multiples of one step that fill the range of i8, and so survive rounding."""
    generator = np.random.default_rng(0)
    blocks = -(-depth // 32)
    weights = {
        "b": generator.integers(0, 256, (20, blocks, 4 * bits), np.uint8),
        "s": generator.standard_normal((20, blocks)).astype("e").astype("f"),
        "p": generator.integers(0, 256, (20, -(-blocks * bits // 8)), np.uint8),
    }
    x = generator.integers(-127, 128, (3, depth)).astype("f")
    x[:, ::32] = 127

    def model_at(level):
        attributes = (
            f"K = {depth}, N = 20, bits = {bits}, block_size = 32, accuracy_level = {level}"
        )
        node = f"com.microsoft.MatMulNBits<{attributes}>(x, b, s{', p' * has_zero_points})"
        model = parse(17, f"float[N,{depth}] x", f"y = {node}")
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights.values(), weights))
        return model

    (outcome,) = run_folders([prepare(tmp_path / "case", model_at(level), [[x]])])
    (expected,) = onnx_runtime(model_at(0))([x])
    assert_matches(outcome.outputs(), [expected], 1e-5, 1e-6 * np.abs(expected).max())
