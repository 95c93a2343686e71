"""What Trivet writes, XLA compiles and agrees with."""

import numpy as np
import pytest
from harness import oracle, pjrt_plugin, trivet
from jax_programs import PROGRAMS, assert_matches, jax, jnp, lower, normal, run_text

export = oracle("jax.export")


def rewritten(folder, text, *options):
    (folder / "source.mlir").write_text(text)
    written = folder / "written.mlir"
    trivet("compile", folder / "source.mlir", "--to", "stablehlo", "-o", written, *options)
    return written.read_text()


def on_xla(folder, text, arguments):
    return run_text(folder, text, arguments, "--device", f"pjrt:{pjrt_plugin()}")


# XLA takes seconds to compile each of these.
SLOW = {"transformer_gradient", "factorizations", "random_numbers", "special_functions"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name in SLOW)) for name in PROGRAMS]
)
def test_a_jax_program_that_went_through_trivet_matches_jax(name, tmp_path):
    function, arguments = PROGRAMS[name]()
    lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    expected = lowered.compile()(*arguments)
    assert_matches(on_xla(tmp_path, lowered.as_text(), arguments), expected)
    assert_matches(run_text(tmp_path, rewritten(tmp_path, lowered.as_text()), arguments), expected)


def test_the_xla_inside_jax_runs_the_written_text_with_its_constants(tmp_path):
    function, (parameters, tokens) = PROGRAMS["transformer"]()
    parameters = jax.tree.map(jnp.asarray, parameters)
    text = rewritten(tmp_path, lower(lambda x: function(parameters, x), (tokens,)))

    device = jax.devices("cpu")[0]
    program = device.client.compile_and_load(text, [device])
    outputs = program.execute([jax.device_put(tokens)])
    assert_matches([np.asarray(x) for x in outputs], jax.jit(function)(parameters, tokens))


def test_symbols_become_the_shapes_of_a_run_or_of_the_command_line(tmp_path):
    def function(x):
        return x.reshape(-1, 2).sum(1) / x.shape[0]

    shape = jax.ShapeDtypeStruct(export.symbolic_shape("2*b, 3"), np.float32)
    text = export.export(jax.jit(function))(shape).mlir_module()
    x = normal(4, 3)
    assert_matches(on_xla(tmp_path, text, (x,)), function(x))
    assert_matches(on_xla(tmp_path, rewritten(tmp_path, text, "--shape", "4x3"), (x,)), function(x))

    command = ["compile", tmp_path / "source.mlir", "--to", "stablehlo"]
    assert "needs a --shape" in trivet(*command, status=1).stderr
    assert "remainder 1" in trivet(*command, "--shape", "5x3", status=1).stderr
    assert "as in 8x64" in trivet(*command, "--shape", "4y3", status=2).stderr
