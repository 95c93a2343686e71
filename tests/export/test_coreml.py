"""Exported Core ML packages pass coremltools' checks, and compute what Trivet computes."""

import json
import re

import numpy as np
import pytest
from harness import ROOT, oracle, run, trivet
from jax_programs import (
    PROGRAMS,
    assert_matches,
    integers,
    jax,
    jnp,
    lax,
    layer_norm,
    lower,
    normal,
    run_text,
    save_inputs,
)
from mil import Plan

symbolic = oracle("jax.export")


@pytest.fixture(autouse=True)
def default_types():
    with jax.enable_x64(False):
        yield


def compile_text(folder, text, *options, status=0):
    (folder / "model.mlir").write_text(text)
    command = "compile", folder / "model.mlir", "--to", "coreml", "-o", folder / "export"
    return trivet(*command, *options, status=status)


def check(folder, function, arguments, *options):
    """Exports, compares the plan's results with those of `trivet run`, and gives the plan."""
    text = lower(function, arguments, debug_info=True)
    compile_text(folder, text, *options)
    plan = Plan(folder / "export")
    assert_matches(plan.run(jax.tree.leaves(arguments)), run_text(folder, text, arguments))
    return plan


def closed(function, parameters):
    return lambda *inputs: function(jax.tree.map(jnp.asarray, parameters), *inputs)


@pytest.mark.parametrize("name", ["mlp", "cnn", "transformer"])
def test_a_model_is_one_package_with_its_weights_inside_or_as_inputs(name, tmp_path):
    function, (parameters, x) = PROGRAMS[name]()
    assert check(tmp_path, function, (parameters, x)).devices == ["coreml"]
    assert check(tmp_path, closed(function, parameters), (x,)).devices == ["coreml"]


def test_an_encoder_with_a_padding_mask_is_one_package(tmp_path):
    def encoder(weights, tokens, is_token):
        x = jnp.take(weights["words"], tokens, axis=0) + weights["places"]
        q, k, v = jnp.einsum("btd,ndhe->nbthe", x, weights["qkv"])
        mixed = jax.nn.dot_product_attention(q, k, v, mask=is_token[:, None, None, :])
        x = layer_norm(x + mixed.reshape(x.shape), *weights["norm"])
        x = x + jax.nn.gelu(x @ weights["up"], approximate=False) @ weights["up"].T
        return jnp.tanh(layer_norm(x, *weights["norm"])[:, 0]), (x * is_token[..., None]).mean(1)

    shapes = {"words": (40, 16), "places": (6, 16), "qkv": (3, 16, 2, 8), "up": (16, 24)}
    weights = {name: normal(*shape, scale=0.3) for name, shape in shapes.items()}
    weights["norm"] = 1 + normal(16, scale=0.1), normal(16, scale=0.1, seed=1)
    arguments = integers(0, 40, 2, 6), np.arange(6) < np.int32([[4], [6]])
    plan = check(tmp_path, closed(encoder, weights), arguments)
    assert plan.devices == ["coreml"]
    assert {"layer_norm", "gelu", "gather"} <= set(plan.op_types)


def test_a_network_with_its_features_last_is_transposed_once(tmp_path):
    def network(weights, x):
        for kernel, mean, variance in weights:
            x = lax.conv_general_dilated(
                x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            x = jax.nn.relu((x - mean) / jnp.sqrt(variance + 1e-5))
            x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return x.sum((1, 2))

    weights = [(normal(3, 3, m, n), normal(n), 1 + normal(n) ** 2) for m, n in [(3, 5), (5, 4)]]
    ops = check(tmp_path, closed(network, weights), (normal(2, 8, 12, 3),)).op_types
    assert (ops.count("transpose"), ops.count("tile"), ops.count("real_div")) == (1, 0, 0)


def elementwise(x, y, i, j):
    small, positive = jnp.tanh(x) * 0.9, abs(x) + 0.5
    p, q = x > 0, y > 0
    anywhere = [lax.abs, lax.sign, lax.ceil, lax.floor, jnp.round, lax.exp, lax.logistic, lax.sin]
    anywhere += [lax.cos, lax.atan, lax.sinh, lax.cosh, lax.erf, lax.erfc, lax.neg, lax.expm1]
    anywhere += [jax.nn.silu, jax.nn.gelu, lambda z: jax.nn.gelu(z, False), jax.nn.relu]
    ordered = [lax.max, lax.min, lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge]
    return (
        [f(x) for f in anywhere],
        [f(small) for f in (lax.tan, lax.asin, lax.acos, lax.atanh, lax.log1p)],
        [f(positive) for f in (lax.sqrt, lax.rsqrt, lax.log)],
        [f(a, b) for f in ordered for a, b in ((x, y), (i, j), (p, q))],
        [f(a, b) for f in (lax.add, lax.sub, lax.mul) for a, b in ((x, y), (i, j))],
        [x / y, positive**y, p & q, p | q, p ^ q, ~p, -i, abs(i), lax.is_finite(x / i)],
        [jnp.where(p, a, b) for a, b in ((x, y), (i, j), (q, ~q))],
        [x.astype(np.float16) * 3, i.astype(np.float32), p.astype(np.int32), i.astype(bool)],
    )


def movement(x, i):
    turned = x.transpose(2, 0, 1)
    return (
        [turned.reshape(6, 10), turned + x[0].T[:, None], turned * turned[::-1, :, ::2].sum()],
        [lax.broadcast_in_dim(turned, (2, 5, 3, 2, 4), (1, 2, 4)), jnp.full((2, 3), x[0, 0, 1])],
        [jnp.concatenate([turned, turned * 2, turned[:, :1]], 1), jnp.stack([i, i])],
        [lax.dynamic_slice(x, (i[0, 0], i[0, 1], i[1, 1]), (2, 2, 3)), x[1:, ::3, 1:4]],
        lax.pad(turned, np.float32(7), ((1, 2, 0), (-1, 1, 0), (0, -2, 0))),
        x * lax.broadcasted_iota(np.float32, x.shape, 1),
        lax.broadcasted_iota(np.int32, (300, 2), 0) + i[0],
    )


def gathers(x, i):
    clip = {"mode": "clip"}
    return (
        [jnp.take(x, i, axis, **clip) for axis in range(3)],
        [x.at[i, :, i.T[0, :, None]].get(**clip), x.at[i[0, 0], i[0, 1], i[1, 0]].get(**clip)],
        jnp.take_along_axis(x, jnp.stack([i] * 4, 1), 2, **clip),
        jax.vmap(lambda plane, row: plane.at[row].get(**clip), (1, None), 2)(x, i),
        jnp.take(x, i, 1, fill_value=-1),
    )


def reductions(x, i):
    turned = x.transpose(2, 0, 1)
    kinds = jnp.sum, jnp.prod, jnp.max, jnp.min
    return (
        [f(turned, axes) for f in kinds for axes in (0, 1, (0, 2), None)],
        [i.sum(0), (x > 1).any(1), (turned > -1).all(0), jnp.broadcast_to(x, (2, 3, 4, 5)).sum(0)],
        [f(jnp.round(turned), axis) for f in (jnp.argmax, jnp.argmin) for axis in (0, 2)],
        [jax.nn.softmax(turned), jnp.cumsum(x, 1)],
        lax.reduce_window(x, -jnp.inf, lax.max, (2, 3, 2), (1, 2, 1), "SAME"),
        lax.reduce_window(x, 0.0, lax.add, (1, 3, 2), (1, 2, 3), ((0, 0), (2, 1), (0, 1))),
    )


def products(x, i):
    specs = ["abc,abd->acd", "abc,dbe->adce", "abc,abc->", "abc,adc->cbd", "abc,dec->ebad"]
    half = x.astype(np.float16)
    kernel = jnp.asarray(normal(6, 2, 2))
    return (
        [jnp.einsum(spec, x, x * 2) for spec in specs],
        [half @ half[0].T, jnp.matmul(half, half.mT, preferred_element_type=np.float32)],
        half * normal(3, 4, 5, dtype=np.float16),
        lax.dot_general(x[0, 0, 0], x[0, 0], (((), ()), ((), ()))),
        lax.conv_general_dilated(x, kernel, (2,), ((3, 1),), None, (2,), feature_group_count=2),
        lax.conv(x[None, None], x[None, None, :2, :2, :3], (1, 2, 1), "SAME"),
    )


def ops_of(module):
    return {node["op"] for node in module["functions"][0]["nodes"]}


def test_every_row_of_the_op_table_gives_trivets_results(tmp_path):
    pairs = normal(4, 6), normal(4, 6, seed=1), integers(-2, 3, 4, 6), integers(-2, 3, 4, 6, seed=1)
    block = normal(3, 4, 5), np.int32([[1, -7], [9, 2], [0, 3]])
    cases = [(elementwise, pairs), *[(f, block) for f in (movement, gathers, reductions, products)]]
    cases.append((lambda x: layer_norm(x, normal(5), normal(5, seed=1)), block[:1]))

    # The few ops that no StableHLO becomes are run by the test of the builder's layers.
    run("tests/export_layers_driver", tmp_path / "layers.json")
    seen = ops_of(json.loads((tmp_path / "layers.json").read_text()))
    for function, arguments in cases:
        plan = check(tmp_path, function, arguments, "--split", "always")
        assert plan.devices == ["coreml"], plan.host_nodes
        seen |= ops_of(
            json.loads(trivet("compile", tmp_path / "model.mlir", "--to", "json").stdout)
        )

    table = (ROOT / "src/export/coreml/ops.c").read_text()
    rows = {name.lower() for name in re.findall(r"\[TRV_OP_(\w+)\] += {\w", table)}
    assert len(rows) > 60 and rows - seen == set()


def test_the_builders_layers_are_one_package(tmp_path):
    run("tests/export_layers_driver", tmp_path / "layers.json")
    inputs = integers(-2, 14, 2, 5), integers(0, 4, 2, 1, 1, 5) > 0
    trivet("compile", tmp_path / "layers.json", "--to", "coreml", "-o", tmp_path / "export")
    plan = Plan(tmp_path / "export")
    assert (plan.devices, plan.host_nodes) == (["coreml"], [])

    trivet("run", tmp_path / "layers.json", *save_inputs(tmp_path, inputs), "-o", tmp_path / "out")
    assert_matches(plan.run(inputs), [np.load(path) for path in (tmp_path / "out").iterdir()])


def mixed(x, wide):
    hidden = jnp.tanh(x @ normal(6, 6))
    is_large = hidden > 0.3
    ranked = jnp.sort(jnp.where(is_large, hidden, x))
    chosen = jnp.where(is_large & (wide % 2 == 1), jnp.exp(ranked), hidden)
    return chosen, is_large, wide + is_large, chosen.sum(), x, jnp.float32(3), chosen


def test_a_split_graph_runs_by_its_manifest_and_keeps_exact_types(tmp_path):
    with jax.enable_x64(True):
        arguments = normal(4, 6), 2**53 + integers(1, 9, 4, 6, dtype=np.int64)
        plan = check(tmp_path, mixed, arguments, "--split", "always")
    assert plan.devices.count("coreml") >= 2
    assert {"sort", "rem"} & {node["op"] for node in plan.host_nodes}
    assert all(node["reason"] for node in plan.host_nodes)


def test_host_ops_and_small_segments_stay_on_the_host(tmp_path):
    def function(x):
        return jnp.exp(jnp.tanh(x * x))

    plan = check(tmp_path, function, (normal(3),), "--host-ops", "tanh", "--split", "always")
    assert plan.devices == ["coreml", "host", "coreml"]
    assert check(tmp_path, function, (normal(3),), "--host-ops", "tanh").devices == ["host"]
    assert sorted(path.name for path in plan.folder.iterdir()) == ["plan.json", "segment0.json"]


REFUSED = {
    "at most 5 axes": lambda x: jnp.exp(x.reshape(1, 2, 2, 3, 2, 1)),
    "only for floats": lambda x: lax.div((x > 0).astype(np.int32), 2),
    "saturate": lambda x: (x * 1e10).astype(np.int32),
    "between elements": lambda x: lax.pad(x, 0.0, ((0, 0, 1), (0, 0, 0))),
    "only with a constant": lambda x: lax.pad(x, x[0, 0], ((1, 0, 0), (0, 0, 0))),
    "sum or maximum": lambda x: lax.reduce_window(x, jnp.inf, lax.min, (2, 2), (1, 1), "VALID"),
    "negative padding": lambda x: (
        lax.conv(x[None], x[None, :, :2], (1,), "VALID")
        + lax.conv_general_dilated(x[None], x[None, :, :2], (1,), ((-1, 1),))
    ),
    "all of the others": lambda x: jax.vmap(lambda i: lax.dynamic_slice(x, (i, i), (2, 2)))(
        x.argmax(0)
    ),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_the_manifest_says_why_a_node_is_on_the_host(reason, tmp_path):
    plan = check(tmp_path, REFUSED[reason], (normal(4, 6),), "--split", "always")
    assert any(reason in node["reason"] for node in plan.host_nodes), plan.host_nodes


def test_no_package_lacks_an_input_or_only_passes_one_on(tmp_path):
    ramp = check(tmp_path, lambda: jnp.exp(jnp.arange(900.0) / 900), (), "--split", "always")
    passed = check(tmp_path, lambda x, unused: (x, 2.0), (normal(3), normal(2)))
    assert "coreml" not in ramp.devices + passed.devices


def test_names_become_distinct_identifiers(tmp_path):
    def function(tensor, var_1, tree, _):
        return {"é": tensor + var_1, "": tree["a b"] * tree["a-b"] - _}

    arguments = normal(), normal(2), {"a b": normal(3), "a-b": normal(3, seed=1)}, normal(1)
    names = [port["name"] for port in check(tmp_path, function, arguments).segments[0]["inputs"]]
    assert names == ["input0_tensor", "input1_var_1", "tree_a_b", "input3_tree_a_b", "input4"]


def test_a_dynamic_shape_is_specialized_or_refused(tmp_path):
    rows = jax.ShapeDtypeStruct(symbolic.symbolic_shape("n, 4"), np.float32)
    text = symbolic.export(jax.jit(lambda x: jnp.tanh(x).mean(0)))(rows).mlir_module()
    assert re.search(
        r"node \d+.*dynamic shape f32\[\?0,4]", compile_text(tmp_path, text, status=1).stderr
    )
    assert not (tmp_path / "export").exists()

    x = normal(7, 4)
    for options in (["--shape", "7x4"], save_inputs(tmp_path, [x])):
        compile_text(tmp_path, text, *options)
        plan = Plan(tmp_path / "export")
        assert plan.devices == ["coreml"]
        assert_matches(plan.run([x]), [np.tanh(x).mean(0)])


def test_inputs_can_be_bound_as_weights(tmp_path):
    function, arguments = PROGRAMS["mlp"]()
    text = lower(function, arguments, debug_info=True)
    compile_text(tmp_path, text, *save_inputs(tmp_path, arguments), "--constant", "layers")
    assert_matches(Plan(tmp_path / "export").run(arguments[1:]), function(*arguments))


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "export").mkdir()
    (tmp_path / "export/notes.txt").write_text("kept")
    assert "notes.txt" in compile_text(tmp_path, lower(jnp.exp, (normal(2),)), status=1).stderr
    assert [path.name for path in tmp_path.glob("export*/*")] == ["notes.txt"]
