"""Constrained output, with `jsonschema` as the judge."""

import datetime
import ipaddress
import itertools
import json
import re
import urllib.parse
import uuid
from fractions import Fraction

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


def outputs_of(schemas, count):
    answers = ask([(schema, 8 * count if FULL else count) for schema in schemas])
    return [[bytes.fromhex(output).decode() for output in outputs] for outputs in answers]


def check_against(is_valid, schemas, texts, count):
    """Random outputs are valid, and of the texts exactly the valid ones are accepted."""
    for schema, outputs in zip(schemas, outputs_of(schemas, count), strict=True):
        assert [text for text in outputs if not is_valid(schema, text)] == [], schema
    cases = list(itertools.product(schemas, texts))
    for case, accepted in zip(cases, ask(cases), strict=True):
        assert accepted == is_valid(*case), case


def test_numbers_keep_within_their_range():
    schemas = [
        {"type": "integer", "minimum": 1, "maximum": 5},
        {"type": "integer", "exclusiveMinimum": -120, "exclusiveMaximum": -99.5},
        {"type": "integer", "minimum": 95, "maximum": 2**63 - 1, "multipleOf": 2.5},
        {"type": "number", "exclusiveMinimum": 0, "maximum": 1},
        {"type": "number", "minimum": -0.25, "exclusiveMaximum": 0.1, "format": "double"},
        {"minimum": -1e308, "maximum": 1.5e2, "multipleOf": 0.05},
        {"enum": [1, 5, 0.1, 100], "exclusiveMinimum": 0.1, "maximum": 5},
    ]
    numbers = [0, 1, 5, 6, 95, 96, 100, 155, -99, -100, -119, -120]
    texts = map(str, [*numbers, 0.1, 0.099, -0.25, -0.251, 1.01, 0.15])

    def is_valid(schema, text):
        exact = json.loads(json.dumps(schema), parse_float=Fraction)
        validator = jsonschema.Draft202012Validator
        rounded = {key: value for key, value in schema.items() if key != "multipleOf"}
        return validator(exact).is_valid(json.loads(text, parse_float=Fraction)) and validator(
            rounded
        ).is_valid(json.loads(text))

    check_against(is_valid, schemas, [*texts, "0.09999999999999999999"], 20)
    old_style = {"minimum": 1, "exclusiveMinimum": True, "maximum": 2, "exclusiveMaximum": False}
    assert ask([(old_style, "1"), (old_style, "2")]) == [False, True]


def test_strings_match_their_pattern_and_length_together():
    schemas = [
        {"pattern": r"^[A-C]{2}-\d{1,3}?$"},
        {"pattern": "^(ab|a)+$|^$", "maxLength": 5},
        {"pattern": "^(aa)*$", "minLength": 3, "maxLength": 7},
        {"pattern": "b[^a-c]", "maxLength": 3},
        {"pattern": r'^(?:["\\\n]|[\u00e9-ü]|😀|\x41){1,3}$'},
        {"pattern": r"^(?P<x>[\w-]*)\.{,$", "maxLength": 6},
        {"pattern": "a$", "enum": ["aa", "ab", "aaaa"], "maxLength": 3},
    ]
    strings = ["", "aa", "aaaa", "ab", "abaab", "abaaba", "AB-12", "AB-1234", "xbé", "bc", "a-.{,"]
    strings += ['"\\\n', "é😀A", "ý", "😁"]

    def is_valid(schema, text):
        value = json.loads(text)
        rest = {key: value for key, value in schema.items() if key != "pattern"}
        found = re.search(schema["pattern"].replace("$", r"\Z"), value, re.ASCII)
        return bool(found) and jsonschema.Draft202012Validator(rest).is_valid(value)

    check_against(is_valid, schemas, [json.dumps(text, ensure_ascii=False) for text in strings], 6)


def test_formats_are_read_by_python_s_own_parsers():
    def matching(pattern):
        return lambda text: re.fullmatch(pattern, text).group()

    formats = {
        "date": (datetime.date.fromisoformat, "2024-02-29", "1900-02-29"),
        "time": (datetime.time.fromisoformat, "23:59:01.5+02:00", "24:00:00Z"),
        "date-time": (
            datetime.datetime.fromisoformat,
            "2000-02-29T08:00:00Z",
            "2001-04-31T08:00:00Z",
        ),
        "duration": (matching(r"P(\d+W|(\d+[YMD])*(T(\d+[HMS])+)?)"), "P1Y2MT3H", "P1H"),
        "email": (matching(r"[^@\s]+@[^@\s]+\.[A-Za-z]+"), "a.b+c@example.org", "a..b@example.org"),
        "hostname": (lambda text: text.encode("idna"), "a-1.example", "-a.example"),
        "ipv4": (ipaddress.IPv4Address, "10.0.255.1", "10.0.256.1"),
        "ipv6": (ipaddress.IPv6Address, "2001:db8::1", "1::2::3"),
        "uri": (urllib.parse.urlsplit, "https://example.org:80/a%20b?c=d#e", "example.org"),
        "uuid": (uuid.UUID, "123e4567-e89b-12d3-a456-426614174000", "123e4567"),
    }
    schemas = [{"format": name, "maxLength": 36} for name in formats]
    for (read, *_), outputs in zip(formats.values(), outputs_of(schemas, 2), strict=True):
        assert all(read(json.loads(output)) is not None for output in outputs)

    cases = [
        (schema, json.dumps(text)) for schema in schemas for text in formats[schema["format"]][1:]
    ]
    both = {"format": "date", "pattern": "-13$"}
    cases += [(both, '"2020-01-13"'), (both, '"2020-01-14"')]
    assert ask(cases) == [True, False] * (len(formats) + 1)
