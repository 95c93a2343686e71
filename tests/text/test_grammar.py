"""Constrained output, with `jsonschema` as the judge."""

import json

import pytest
from harness import FULL, hub_model, oracle, run

jsonschema = oracle("jsonschema")

PERSON = {
    "title": "Person",
    "type": "object",
    "properties": {
        "name": {"type": "string", "minLength": 2, "maxLength": 9},
        "nick": {"type": ["string", "null"], "description": "optional"},
        "age": {"type": "integer"},
        'é"\n': {"enum": [1, 12, 1.5, "a", "ab", None, [1, {"x": True}]]},
        "never": False,
    },
    "required": ["name", "age"],
    "additionalProperties": False,
}
TREE = {
    "$defs": {
        "a/b c": {
            "type": "object",
            "properties": {
                "value": {"type": "number"},
                "children": {"type": "array", "items": {"$ref": "#/$defs/a~1b%20c"}, "maxItems": 2},
            },
            "required": ["value"],
        }
    },
    "$ref": "#/$defs/a~1b%20c",
}
SHAPES = {
    "type": "array",
    "minItems": 2,
    "maxItems": 4,
    "items": {
        "anyOf": [
            {
                "type": "object",
                "properties": {"kind": {"const": kind}, "size": size},
                "required": ["kind", "size"],
            }
            for kind, size in [
                ("dot", {"type": "null"}),
                ("disc", {"type": "number"}),
                ("disc", {"type": "boolean"}),
            ]
        ]
    },
}
OPEN = {
    "type": "object",
    "properties": {"": {"type": "null"}, "u": {"type": "null"}, "d": {"type": "null"}},
    "required": ["other"],
    "additionalProperties": {"type": "integer"},
}
NESTED = {
    "type": "array",
    "items": {"anyOf": [{"$ref": "#"}, {"type": "array", "items": {"$ref": "#"}}]},
}
SCHEMAS = [
    True,
    PERSON,
    TREE,
    SHAPES,
    OPEN,
    NESTED,
    {"type": "object"},
    {"type": "number"},
    {"type": "string", "minLength": 3, "maxLength": 3},
    {
        "type": ["integer", "string"],
        "enum": [1, 2.0, 2.5, "a", "ééé", "long", True],
        "maxLength": 3,
    },
    {"type": "integer", "anyOf": [{"type": "number"}, {"type": "string"}]},
    {
        "anyOf": [
            {"type": "string", "minLength": 3, "maxLength": 1},
            {"type": "array", "items": False},
        ]
    },
    {"anyOf": [{"const": f"value {i}"} for i in range(300)]},
]


def ask(requests):
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct", ["*.json"])
    stdin = json.dumps([[json.dumps(schema), request] for schema, request in requests])
    return [
        json.loads(line)
        for line in run("tests/text_grammar_driver", folder, stdin=stdin).stdout.splitlines()
    ]


def test_random_outputs_are_valid_and_end():
    for schema, outputs in zip(
        SCHEMAS, ask([(schema, 200 if FULL else 25) for schema in SCHEMAS]), strict=True
    ):
        assert len(set(outputs)) > 1
        for output in outputs:
            document = json.loads(bytes.fromhex(output).decode(), parse_constant=pytest.fail)
            json.dumps(
                document, ensure_ascii=False, allow_nan=False
            ).encode()  # No lone surrogate or infinity.
            jsonschema.Draft202012Validator(schema).validate(document)


def test_documents_are_accepted_exactly_when_valid():
    documents = [
        *(
            None,
            True,
            0,
            -1,
            12,
            2.5,
            -1.25e-30,
            "",
            "a",
            "ééé",
            "😀😀😀",
            'a"\n',
            "value 299",
            "<|im_end|>",
        ),
        *([], [[]], [[[], []], []], [1], {}, {"a": {"b": [1, "c", None]}}),
        {"name": "Zoë", "age": 30},
        {"name": "Zoë", "nick": None, "age": 30, 'é"\n': 12},
        {"name": "Z", "age": 30},
        {"name": "Zoë", "age": 30.5},
        {"name": "Zoë", "age": 30, "never": 1},
        {"name": "Zoë"},
        {"value": 1, "children": [{"value": 2.5, "children": []}, {"value": 3}]},
        {"value": 1, "children": [{}]},
        [
            {"kind": "dot", "size": None},
            {"kind": "disc", "size": True},
            {"kind": "disc", "size": 2},
        ],
        [{"kind": "dot", "size": 2}, {"kind": "disc", "size": 2}],
        [{"kind": "dot", "size": None}],
        {"u": None, "other": 1, "uu": 2},
        {"other": 1, "u": 2},
    ]
    styles = [{"separators": (",", ":")}, {"indent": 4}]
    cases = [
        (schema, document, style)
        for schema in SCHEMAS
        for document in documents
        for style in styles
    ]
    answers = ask(
        [
            (schema, json.dumps(document, ensure_ascii=False, **style))
            for schema, document, style in cases
        ]
    )
    for (schema, document, _), accepted in zip(cases, answers, strict=True):
        assert accepted == jsonschema.Draft202012Validator(schema).is_valid(document), (
            schema,
            document,
        )


def test_only_json_within_the_bounds_is_accepted():
    good = [
        r'"\ud83d\uDE00\u00e9\/"',
        "[" * 32 + "]" * 32,
        "9" * 18,
        "-0.5E+99",
        "[\n    1\n]",
        '{"a" : 1}',
    ]
    bad = [
        r'"\ud83d"',
        r'"\ude00"',
        r'"\x"',
        '"\n"',
        "[" * 33 + "]" * 33,
        "9" * 19,
        "1e100",
        "01",
        "1.",
        "-",
    ]
    bad += [
        "[1,]",
        '{"a":1,}',
        "{1:1}",
        "[  1]",
        "[\n\n1]",
        "[\n     1]",
        " 1",
        "1 ",
        "nul",
        "NaN",
        "",
    ]
    assert ask([({}, text) for text in good + bad]) == [True] * len(good) + [False] * len(bad)
