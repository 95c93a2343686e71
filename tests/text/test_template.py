"""Chat templates against the Jinja environment of `transformers`."""

import json
import os
import random
from pathlib import Path

import pytest
from harness import hub_model, oracle, run

oracle("jinja2")
templates = oracle("transformers.utils.chat_template_utils")

VARIABLES = {
    "n": 7,
    "x": 2.5,
    "s": "  Héllo, wörld 🌍  ",
    "words": ["pear", "Apple", "fig", "apple"],
    "numbers": [3, 1, 4, 1, 5],
    "d": {"b": 1, "a": [1, 2.0, None, True], "items": "own", "pop": 3, "C": {"k": "it's"}},
    "people": [{"name": "x", "age": 30, "pet": {"kind": "cat"}}, {"name": "Y", "age": 4}],
    "huge": 18446744073709551615,
    "odd": "a\"b'c\\\n\t\x00\x7f\u0085\u00a0\u200b\u2028é😀<&>",
    "reals": [0.1, 1e16, 1e15, 1e-4, 1e-5, -0.0, 1.5e300, 5e-324, 123456.789, 100.0],
}

# One expression a line. Those that Jinja refuses must be refused too.
EXPRESSIONS = r"""
1 + 2 * 3 - 4 / 8, 7 // 2, -7 // 2, 7 % -3, -7 % 3, 7.5 // 2, -7.5 % 2, 2 ** 10, 2 ** -1
2 ** 3 ** 2, -n ** 2, 1 + true, 0x1F + 0b11 + 0o17 + 1_000, 1e3, 1.5E-2, +n, - -n
1 < 2 < 3, 1 < 2 > 3, 1 == 1.0, 'a' < 'b', [1, 2] < [1, 3], (1,) < (1, 0), 'é' > 'z'
0 or '' or [] or 'last', 1 and 'x' and none, not 0, not 1 == 2, none == false
'a' if n > 9 else 'b' if n > 5 else 'c', ('x' if false) ~ 'y'
1 ~ 2.0 ~ none ~ true ~ nothing ~ [1], 'a' 'b' "c", 'ab' * 2, 2 * [0], 'a' * -1, (1,) + (2,)
'{:é^7}|{: <03}|{:03}'.format('a', 1, 2)
'll' in s, 4 in numbers, 'b' in d, 9 not in numbers, 1 in nothing, '' in ''
'\n\t\\\'\"\x41\u00e9\U0001F600\101\q'
d, odd, [odd], reals, huge, (), (1,), {}, {1: 2, 1.0: 3, none: nothing}
s[2], s[-3], s[99], s[2:7], s[::-1], s[-5:], s[5:2], s[::3], s[8:2:-2], s[-99:99]
numbers[1:], numbers[::-1], numbers[:-2], numbers[-1], numbers[9], numbers.0, (1, 2, 3)[1:]
d.b, d['a'][1], d.C.k, d.z, d['items'], d.pop is defined, d['pop'], none.x, n.x, d[[]]
d.get('b'), d.get('z'), d.get('z', 0), d.keys() | list, d.values() | list, d.items() | list
numbers.count(1), numbers.index(4), numbers.copy(), numbers.append is defined
s.strip(), s.lstrip(), s.rstrip(), s.strip(' H🌍'), '\u00a0\x1c x\u3000'.strip(), 'x'.strip('')
s.split(), s.split(','), s.split(None, 1), s.rsplit(None, 1), s.rsplit('l', 1), ''.split()
'a,,b,'.split(','), ''.split(','), 'aaa'.rsplit('aa'), 'a b'.split(maxsplit=0), ' '.split()
'a\r\nb\rc\n\nd\x0be\u2028'.splitlines(), 'a\nb'.splitlines(true), ''.splitlines()
s.replace('l', 'LL'), s.replace('l', '', 2), 'aé'.replace('', '-'), 'ab'.replace('', '-', 2)
s.startswith('  H'), s.endswith(('x', '  ')), s.startswith('llo', 4), s.endswith('é', 0, 4)
s.find('w'), s.rfind('l'), s.find('z'), s.find('l', 6), s.count('l'), s.count(''), s.index('ö')
s.partition(','), s.rpartition('l'), s.partition('z'), s.rpartition('z')
s.upper(), s.lower(), s.title(), 'hELLO wo'.capitalize(), "it's a-b".title()
'straße ﬁ'.upper()
'ΟΔΟΣ Σ İ'.lower(), "it's a-b (c" | title, 'ǆ'.title(), 'hELLO' | capitalize
'ab'.removeprefix('a'), 'ab'.removesuffix('b'), 'ab'.removesuffix('x'), '-'.join(words)
'a'.ljust(3, '.'), 'a'.rjust(3), 'ab'.center(5, '*'), 'a'.center(4), '-7'.zfill(4), 'a' | center(5)
'12'.isdigit(), ''.isdigit(), 'aé'.isalpha(), 'a1'.isalnum(), ' \n'.isspace(), 'a1'.islower()
'{} {!r} {{}}'.format(1, 'a'), '{1}{0}{k}'.format(1, 2, k=3)
'{:>5}|{:*^6}|{:05d}'.format(1, 2, -3)
'{:.2f} {:+d} {:x} {:5} {:5}|{:.2}'.format(x, n, 255, 'a', 1, 'abc')
'%s %r %d %5.1f %03d %-3s| %x %% %+d' % ('a', 'a', 2.9, x, -7, 'b', 255, 1), '%(a)s' % {'a': 1}
'%s' % numbers, '%s-%s' | format(1, 2), '%(k)s' | format(k=1)
d | tojson, odd | tojson, odd | tojson(ensure_ascii=true), reals | tojson, huge | tojson
d | tojson(indent=2), d | tojson(sort_keys=true, separators=(',', ':'))
[[], {}] | tojson(indent=0)
{1: 2, none: 3, true: 4, 1.5: (1, 2)} | tojson, d | tojson(indent='\t')
s | length, d | length, nothing | length, s | trim, n | trim, none | string, nothing | string
nothing | default('x'), '' | default('x')
'' | d('x', true), none | default(1), nothing | default
'42' | int, ' 4.9 ' | int, 'x' | int
'x' | int(5), none | int, -2.7 | int, '1e2' | float, n | float
-n | abs, -x | abs, x | round, 2.675 | round(2), 1250 | round(-2), 2.1 | round(0, 'ceil')
n | round
'a\nb\n\nc' | indent, 'a\n\nb\n' | indent(2, true, true), 'a\nb' | indent('> ', first=true)
'one two three four five' | truncate(12)
'one two three four five' | truncate(9, true, '…', 0)
odd | e, '<' | safe + '<', '<' + '<' | safe, ('<' | safe) ~ '<', '<' | safe | e, 1 | safe is escaped
n | replace(7, 8), s | replace('l', 'L', 1), s | upper, none | lower, d | attr('b') is defined
words | sort, words | sort(reverse=true), words | sort(case_sensitive=true), words | unique | list
people | sort(attribute='age'), d | dictsort, d | dictsort(true)
{1: 2, 3: 0} | dictsort(by='value')
numbers | max, words | min, people | max(attribute='age'), numbers | sum, [] | max is defined
numbers | first, numbers | last, s | first, [] | first, numbers | reverse | list, s | reverse
numbers | join(', '), people | join('/', attribute='name'), d | join, d | list, 'ab' | list
words | map('upper') | list, people | map(attribute='pet') | list
words | map('replace', 'p', '') | list
people | map(attribute='pet', default=0) | list, people[:1] | map(attribute='pet.kind') | list
numbers | select('odd') | list, numbers | reject('>', 2) | list, [0, 1, ''] | select | list
people | selectattr('pet') | list, people | rejectattr('age', 'in', [4]) | list
none | select | list
d | items | list, nothing | items | list, numbers | batch(2) | list, numbers | batch(3, 0) | list
true if [] | select else false, numbers | select is sequence, numbers | select is iterable
nothing is iterable, nothing is sequence, d is sequence, none is iterable, s is iterable
true is number, true is integer, 1 is true, n is not none, x is float, d is mapping, 0 is false
n is divisibleby 7, n is odd, n is even, n is in numbers, n is gt 3, n is sameas n
0 is sameas false
'a' is lower, 'A1' is upper, range is callable, 'trim' is filter, 'odd' is test, d is sameas d
range(3) | list, range(1, 9, 3) | list, range(5, 0, -2) | list, range(0) | list
range(9)[2:4] | list
dict(a=1, b=2), dict([(1, 2)], z=0), dict(d, b=0), namespace({'a': 1}, b=2).a, dict(**d)
strftime_now('%Y') | length, strftime_now('') ~ strftime_now('%%')
nothing.x
nothing[0]
nothing + 1
nothing()
'a' + 1
'a' + none
[1] + (2,)
1 / 0
1 % 0
1 < 'a'
1 in 'a'
1 in n
n | length
numbers | select | length
numbers.append(1)
d.update({})
d.items()[0].x
nothing | tojson
d.keys() | tojson
nothing | int
numbers[::0]
n[1:]
s.split('')
s.index('z')
'-'.join(numbers)
'%s %s' % (1,)
'%d' % 'a'
'{} {}'.format(1)
n | no_such_filter
s | trim(1, 2)
range(100001)
raise_exception('no')
1 +
(1
'abc
1 ! 2
""".strip().splitlines()

STATEMENTS = [
    "a\n  {% if true %}\n  b\n  {% endif %}\n c {% if true %} d {% endif %}\n",
    " {# note #}\nx {#- note -#} y\n  {%+ if true +%}\nz{% endif %}\n\n",
    "a \n {{- 1 -}} \n b\n  {{ 2 }}\n\t{%- if true -%}\n c {%- endif %}{{+ 3 }}",
    "a\r\n{% if true %}\r\nb\rc{{ 'd\r\ne' }}{% endif %}\r\n",
    "{{ 1 }}  {% if true %}x{% endif %}\n  {% if true %}\n{% endif %}  {% if true %}{% endif %}",
    "{% raw %}\n{{ x }} {% if %}\n  {% endraw %}\n{%- raw -%} a {%- endraw -%} b",
    "{{ {'a': {'b': 1}} }}{{ '}}' }}{ {% set a = {'%}': 1 %2} %}{{ a }} }}",
    "{% for w in words %}{{ loop.index }}{{ loop.index0 }}{{ loop.revindex }}{{ loop.revindex0 }}"
    "{{ loop.first }}{{ loop.last }}{{ loop.length }}{{ loop.previtem }}{{ loop.nextitem }}"
    "{{ loop.cycle('a', 'b') }}{{ loop.changed(w | length) }}{{ loop.depth }};{% endfor %}",
    "{% for k in numbers if k > 1 %}{{ k }}/{{ loop.length }} {% else %}none{% endfor %}",
    "{% for k in [] %}x{% else %}none{% endfor %}{% for k in nothing %}x{% endfor %}",
    "{% for k in numbers %}{% if k == 1 %}{% continue %}{% elif k == 5 %}{% break %}{% endif %}"
    "{{ k }}{% endfor %}{% for k in numbers %}{% break %}{% else %}else{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}{% for a, (b, c) in [(1, 'xy')] %}"
    "{{ a }}{{ c }}{% endfor %}{% for c in 'aé' %}{{ c }}.{% endfor %}",
    "{% for a in [1, 2] %}{% for b in [3, 4] if loop.first %}{{ loop.index }}{% endfor %}"
    "{{ loop.index }}{% endfor %}",
    "{% for t in [[1, [2]], 3] recursive %}{{ loop.depth }}"
    "{{ '(' ~ loop(t) ~ ')' if t is iterable else t }}{% endfor %}",
    "{% set a = 1 %}{% for k in numbers %}{{ a }}{% set a = k %}{{ a }}{% endfor %}{{ a }}{{ k }}",
    "{% if true %}{% set a, b = 1, 2 %}{% endif %}{{ a }}{{ b }}{% set n = n + 1 %}{{ n }}",
    "{% set t = namespace(sum=0, all=[]) %}{% for k in numbers %}{% set t.sum = t.sum + k %}"
    "{% set t.all = t.all + [k] %}{% endfor %}{{ t.sum }}{{ t['all'] }}{{ t }}",
    "{% set t = namespace(a='x' * 600) %}{% set b = t.a + '1' %}{% set c = b + '2' %}"
    "{% set e = b + '3' %}{{ b }}{{ c }}{{ e }}{{ c + c }}",
    "{% set a | trim | upper %} {% set b = 1 %}in {% endset %}{{ a }}{{ b }}",
    "{% filter upper | replace('A', 'o') %}a{{ n }}{% endfilter %}",
    "{% with n = 1, m = n %}{{ n }}{{ m }}{% endwith %}{{ n }}",
    "{% for k in [1] %}{% generation %}\n{{ k }}{% set z = 1 %}"
    "{% endgeneration %}{{ z }}{% endfor %}",
    "{% macro m(a, b=a * 2, c=none) %}{{ a }}{{ b }}{{ c }}{% endmacro %}"
    "{{ m(1) }}{{ m(1, c=3) }}{{ m(*[4, 5]) }}{{ m(b=0) | length }}{{ m(**{'a': 2}) }}",
    "{% macro m() %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, z=3) }}",
    "{% macro f(k) %}{{ k }}{{ f(k - 1) if k }}{% endmacro %}{{ f(20) }}",
    "{% macro a() %}{{ b() }}{{ late }}{{ k }}{% endmacro %}{% macro b() %}b{% endmacro %}"
    "{% set late = 1 %}{% for k in [1] %}{{ a() }}{% endfor %}",
    "{% macro box(t) %}<{{ t }}{{ caller(n) }}>{% endmacro %}"
    "{% for k in [1] %}{% call(v) box('b') %}{{ v }}{{ k }}{% endcall %}{% endfor %}",
    "{% set g = numbers | map('string') %}{{ g | first }}{{ g | join }}{{ g | list }}",
    "{% if false %}{{ 1 | no_such_filter }}{% elif n: %}yes{% else %}no{% endif %}",
    "{% if false %}{% else %}{% if false %}a{% endif %}b{% endif %}",
    "{{ " + " + ".join(["1"] * 150) + " }}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, a=2) }}",
    "{% set d.b = 2 %}",
    "{% set a, b = 1, 2, 3 %}",
    "{% for k in none %}{% endfor %}",
    "{% break %}",
    "{% if true %}",
    "{% if true %}{% endfor %}",
    "{% endif %}",
    "{% include 'other' %}",
    "{# open",
    "{{ 1",
]

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "description": 'Today\'s weather <in> a "city".',
            "parameters": {
                "type": "object",
                "properties": {
                    "city": {"type": "string", "description": "Zürich, say"},
                    "unit": {"type": "string", "description": "Scale", "enum": ["C", "F"]},
                    "days": {"type": "array", "description": "When", "items": {"type": "integer"}},
                },
                "required": ["city"],
            },
        },
    }
]
CALL = {
    "id": "call00001",
    "type": "function",
    "function": {"name": "weather", "arguments": {"city": "Zürich", "days": [1, 2]}},
}
USER = {"role": "user", "content": " What is 2 + 2? 🌍\n"}
REPLY = {"role": "assistant", "content": "It's 4. "}
SYSTEM = {"role": "system", "content": "Be brief."}
RESULT = {"role": "tool", "name": "weather", "tool_call_id": "call00001", "content": '{"c": 21}'}
CALLING = {"role": "assistant", "content": "", "tool_calls": [CALL]}
THINKING = {"role": "assistant", "content": "<think>\nAdd.\n</think>\n\n4"}
CONVERSATIONS = [
    {"messages": [USER], "prompt": True},
    {"messages": [SYSTEM, USER], "prompt": True},
    {"messages": [SYSTEM, USER, REPLY, USER, REPLY]},
    {"messages": [USER, REPLY], "continue": True},
    {"messages": [USER, THINKING, USER], "prompt": True, "variables": {"enable_thinking": False}},
    {"messages": [USER, {**REPLY, "reasoning": "Add."}], "variables": {"enable_thinking": True}},
    {"messages": [SYSTEM, USER], "prompt": True, "variables": {"tools": TOOLS}},
    {"messages": [USER, CALLING, RESULT], "prompt": True, "variables": {"tools": TOOLS}},
    {"messages": [USER, CALLING, RESULT, REPLY, USER], "variables": {"tools": TOOLS}},
    {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}], "prompt": True},
]


def reference(case):
    try:
        texts, _ = templates.render_jinja_template(
            [case.get("messages", [])],
            chat_template=case["template"],
            add_generation_prompt=case.get("prompt", False),
            continue_final_message=case.get("continue", False),
            **case.get("variables", {}),
        )
    except Exception:
        return None
    return texts[0]


@pytest.fixture
def render(tmp_path):
    def render_cases(cases):
        (tmp_path / "cases.json").write_text(json.dumps(cases))
        return json.loads(run("tests/text_template_driver", tmp_path / "cases.json").stdout)

    return render_cases


@pytest.fixture
def compare(render):
    """Checks that each case gives Jinja's text, or fails where Jinja does. Counts the former."""

    def compare_cases(cases):
        expected = [reference(case) for case in cases]
        wrong = [
            (case.get("name", case["template"]), want, got.get("text", got.get("error")))
            for case, want, got in zip(cases, expected, render(cases), strict=True)
            if got.get("text") != want
        ]
        assert not wrong, "\n".join(f"{a}\n  want {b!r}\n  got  {c!r}" for a, b, c in wrong)
        return sum(text is not None for text in expected)

    return compare_cases


def with_variables(sources):
    return [{"template": source, "variables": VARIABLES} for source in sources]


def chats(source, name):
    tokens = {"bos_token": "<s>", "eos_token": "</s>"}
    return [
        {**chat, "template": source, "name": name, "variables": tokens | chat.get("variables", {})}
        for chat in CONVERSATIONS
    ]


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_expressions_evaluate_as_in_jinja(compare):
    rendered = compare(with_variables("{{ " + line + " }}" for line in EXPRESSIONS))
    assert rendered == EXPRESSIONS.index("nothing.x")


def test_statements_run_as_in_jinja(compare):
    rendered = compare(with_variables(STATEMENTS))
    assert rendered == STATEMENTS.index("{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}")


def test_random_mixes_of_white_space_and_tags_match_jinja(compare):
    draw = random.Random(1)

    def piece():
        left, right = draw.choice(["", "-", "+"]), draw.choice(["", "-", "+"])
        tags = [f"{{%{left} set a = 1 {right}%}}", f"{{#{left} c {right}#}}"]
        tags.append(f"{{{{{left} 1 {right.strip('+')}}}}}")
        return draw.choice([*tags, " ", "\t", "\n", "\n", "\r\n", "\u00a0", "x"])

    assert compare([{"template": "".join(piece() for _ in range(10))} for _ in range(600)]) == 600


def test_random_slices_and_floats_match_python(compare):
    draw = random.Random(2)

    def bound():
        return draw.choice(["", *range(-7, 8)])

    slices = [f"[{bound()}:{bound()}:{bound() or ''}]" for _ in range(300)]
    reals = [draw.uniform(-9, 9) * 10.0 ** draw.randint(-20, 20) for _ in range(2000)]
    cases = with_variables(f"{{{{ numbers{each} }}}}{{{{ 'aé🌍bç'{each} }}}}" for each in slices)
    assert compare([*cases, {"template": "{{ r }}", "variables": {"r": reals}}]) == 301


def test_smollm2_chats_match_transformers(compare):
    folder = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    source = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    assert compare(chats(source, "SmolLM2")) >= 9


@pytest.mark.parametrize(
    ("expression", "spans"),
    [
        ("'<' + c + '>' ~ c", [" a<|x|>\n", " a<|x|>\n"]),
        ("'<' + c | trim", ["a<|x|>"]),
        ("('[' + c + ']')[2:-3]", ["a<|x|"]),
        ("('[' + c)[::-1]", ["\n>|x|<a "]),
        ("c.split('x') | join('-')", [" a<|", "|>\n"]),
        ("c | replace('x', 'y')", [" a<|", "|>\n"]),
        ("'(x)'.replace('x', c)", [" a<|x|>\n"]),
        ("('p' + c) | upper", [" A<|X|>\n"]),
        ("{'k': c} | tojson", [" a<|x|>\\n"]),
        ("[c]", [" a<|x|>\\n"]),
        ("'%s!' % c ~ '{}!'.format(c)", [" a<|x|>\n", " a<|x|>\n"]),
        ("c | list | join", [" a<|x|>\n"]),
        ("'<|' + messages[0].role + '|>'", []),
        ("messages[1].role", ["<|x|>"]),
        ("tools[0] | tojson ~ bos_token", ["<|k|>", "<|v|>"]),
    ],
)
def test_spans_follow_the_bytes_of_messages(render, expression, spans):
    source = "{% macro m(c) %}{{ " + expression + " }}{% endmacro %}{{ m(messages[0].content) }}"
    messages = [{"role": "user", "content": " a<|x|>\n"}, {"role": "<|x|>"}]
    variables = {"tools": [{"<|k|>": "<|v|>"}], "bos_token": "<s>"}
    (result,) = render([{"template": source, "messages": messages, "variables": variables}])
    assert "text" in result and result["spans"] == spans


if "TRIVET_TEST_TEMPLATES" in os.environ:

    def test_a_folder_of_real_templates_matches_transformers(compare):
        paths = sorted(Path(os.environ["TRIVET_TEST_TEMPLATES"]).glob("*.jinja"))
        cases = [case for path in paths for case in chats(path.read_text(), path.name)]
        rendered = compare(cases)
        print(f"{len(paths)} templates, {len(cases)} chats, {rendered} rendered, the rest refused")
        assert rendered > 0
