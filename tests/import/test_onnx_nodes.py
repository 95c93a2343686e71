"""ONNX's own node tests, and the table of ops in the manual."""

import os
import re
import warnings

import pytest
from harness import ROOT, oracle, run
from onnx_runs import UNSUPPORTED, assert_matches, onnx, prepare, run_folders

# Bool, the integers of 8 to 64 bits, and the floats of 16 to 64.
ORDINARY_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 16}

# The cases that run, but whose expected values cannot be met.
UNMET = {
    r"bernoulli.*|training_dropout(_default)?(_mask)?": "They are the draws of NumPy's generator.",
    r"logsoftmax_small_log_probability_.*_expanded.*": (
        "The graph takes the logarithm of a sum that rounds to 1, and the expected value is that "
        "of the exact sum."
    ),
    r"dft_inverse(_opset19)?": "Elements that are 0 are expected with the errors of NumPy's FFT.",
    r"attention_4d_causal_fp16_expanded": "Two elements carry NumPy's roundings in f16.",
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "It counts what ceil_mode adds as padding, which ONNX Runtime does not."
    ),
}

# The ordinary cases are refused for these, and for nothing else.
REFUSED = (
    r"op (ai\.onnx\.(ml|preview\.training)\.\w+|DequantizePacked|ImageDecoder|Pack|TfIdfVectorizer"
    r"|Unpack|If with a result whose rank depends on the condition.*)"
)


def is_ordinary(case):
    ports = [*case.model.graph.input, *case.model.graph.output]
    return all(port.type.tensor_type.elem_type in ORDINARY_TYPES for port in ports)


def check(case, outcome):
    for number, (_, results) in enumerate(case.data_sets):
        tensors = [item for result in results for item in as_list(result)]
        assert_matches(outcome.outputs(number), tensors, case.rtol, case.atol)


def as_list(result):
    return result if isinstance(result, list) else [result]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = oracle("onnx.backend.test.case.node").collect_testcases(None)
    root = tmp_path_factory.mktemp("nodes")
    folders = [
        prepare(root / case.name, case.model, [inputs for inputs, _ in case.data_sets])
        for case in cases
    ]
    return list(zip(cases, run_folders(folders), strict=True))


def test_each_case_passes_or_is_refused_or_is_listed(outcomes):
    faults = []
    counts = {"pass": 0, "are refused": 0, "are listed": 0}
    for case, outcome in outcomes:
        is_listed = any(re.fullmatch(f"test_({pattern})", case.name) for pattern in UNMET)
        kind = "pass"
        if outcome.code == UNSUPPORTED:
            kind = "are refused"
            what = outcome.message.partition("not supported: ")[2]
            if not what or (is_ordinary(case) and not re.fullmatch(REFUSED, what)):
                faults.append(f"{case.name}: {outcome.message}")
        else:
            try:
                check(case, outcome)
            except AssertionError as error:
                kind = "are listed"
                if outcome.code != 0 or not is_listed:
                    faults.append(f"{case.name}: {error}")
        counts[kind] += is_ordinary(case)

    assert not faults, "\n".join(faults)
    print(f"Of {sum(counts.values())} ordinary cases in onnx {onnx.__version__}: {counts}")
    assert counts["pass"] >= 1932


def op_table():
    rows = [line.split() for line in run("tests/import_onnx_driver").stdout.splitlines()]
    rows.sort(key=lambda row: ("." in row[0], row[0].lower()))
    known = {row[0] for row in rows}
    missing = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain} - known
    return "\n".join(
        [
            "# ONNX ops",
            "",
            "This page is generated from the importer's tables, by running",
            "`tests/import/test_onnx_nodes.py` with `TRIVET_UPDATE_DOCS=1`. An op is read from the",
            "opset shown on, and an attribute that is not listed is refused. See [ONNX](onnx.md).",
            "",
            "| Op | From opset | Attributes |",
            "|---|---|---|",
            *(f"| {name} | {opset} | {', '.join(rest)} |" for name, opset, *rest in rows),
            "",
            "## Not supported",
            "",
            f"Of ONNX's own domain up to opset {onnx.defs.onnx_opset_version()}:",
            "",
            *(f"- {name}" for name in sorted(missing)),
            "",
            "## Node tests whose expected values are not met",
            "",
            "| Cases | Why |",
            "|---|---|",
            *(f"| `{cases.replace('|', chr(92) + '|')}` | {why} |" for cases, why in UNMET.items()),
            "",
        ]
    )


def test_the_manual_lists_the_ops_that_the_importer_has():
    page = ROOT / "docs" / "onnx-ops.md"
    if os.environ.get("TRIVET_UPDATE_DOCS"):
        page.write_text(op_table())
    assert page.read_text() == op_table()


def test_every_attribute_of_every_opset_is_known():
    rows = [line.split() for line in run("tests/import_onnx_driver").stdout.splitlines()]
    known = {name: set(attributes) for name, _, *attributes in rows}
    unknown = set()
    for opset in range(7, onnx.defs.onnx_opset_version() + 1):
        for name in known:
            if onnx.defs.has(name, opset):
                attributes = onnx.defs.get_schema(name, opset).attributes
                unknown |= {(name, attribute) for attribute in set(attributes) - known[name]}
    assert unknown == {("Constant", "value_string"), ("Constant", "value_strings")}
