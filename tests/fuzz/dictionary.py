"""Prints a target's dictionary for libFuzzer: python tests/fuzz/dictionary.py TARGET

Its words are the short strings in the source of the target's reader, so they never fall behind.
"""

import re
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2] / "src"

# The ends of the integer types, and numbers that are awkward in other ways.
NUMBERS = (
    "-1 0 255 65536 2147483647 2147483648 4294967296 281474976710656 9223372036854775807 "
    "-9223372036854775808 18446744073709551615 1e308 1e-320 -0.0 NaN Infinity"
)
JSON = r'null true false [] {} "" \u0000 \ud83d é'
PATTERNS = r"\\b \\W \\p{L} \\x{41} \\u0041 [^ [[:alpha:]] && (?i) (?= (?<! (?: {2,} {,3}+ *? \\1"
TEMPLATES = "messages tools loop. é ß '' '%s' '{}' [::-1] *99999 |safe {#- -%} \\x00"

# The reader's files, how it spells a word, and further words.
TARGETS = {
    "folder": ("llm/models/*.c llm/encoders/*.c", ["{}", '"{}":1,'], JSON),
    "gguf": ("llm/models/*.c text/tokenizer/source_gguf.c", ["{}"], ""),
    "matrix_market": ("formats/matrix_market.c formats/entry_lines.h", ["{}"], "1D+2 % \r\n"),
    "module_json": ("ir/*.[ch] ir/ops/*.c", ['"{}"'], JSON),
    "npy": ("formats/npy.c", ["{}"], "> | 3L"),
    "safetensors": ("formats/safetensors.c", ['"{}"'], JSON),
    "schema": (
        "text/grammar/*.c",
        ['"{}"', '"{}":1,'],
        f'{JSON} "$ref":"#" ~1 %25 {PATTERNS} ^ $ |',
    ),
    "stablehlo": ("import/stablehlo/*.[ch]", ["{}"], ""),
    "template": ("text/template/*.c", ["{}", "|{}", ".{}("], TEMPLATES),
    "tns": ("formats/frostt.c formats/entry_lines.h", ["{}"], "1D+2 # \r\n"),
    "tokenizer": ("text/tokenizer/*.c", ["{}", '"{}":true,'], f"{JSON} {PATTERNS}"),
}


def words(target):
    patterns, spellings, further = TARGETS.get(target, ("", [], ""))
    yield from f"{NUMBERS} {further}".strip(" ").split(" ")
    for path in (path for pattern in patterns.split() for path in SOURCE.glob(pattern)):
        code = re.sub(r"^\s*(#include|//).*|'\\?\"'", "", path.read_text(), flags=re.MULTILINE)
        for word in re.findall(r'"((?:[^"\\\n]|\\.)*)"', code):
            if re.fullmatch(r"[^\s\\]{1,40}|[a-z ]{1,12}:", word):
                yield from (spelling.replace("{}", word) for spelling in spellings)


if __name__ == "__main__":
    for word in sorted(set(words(sys.argv[1]))):
        print('"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"')
