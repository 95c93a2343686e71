"""Text that is hard to tokenize, and the comparison of a tokenizer with `tokenizers` on it."""

import json
import random

from harness import run

WORDS = (
    "the The THE quick brown don't DON'T we'll I'd 'ſ naïve cafe\u0301 Straße İstanbul ΟΔΟΣ "
    "привет ﬁn x² ½ ① 1 42 2024 3.14159 ٣٤ 你好世界 こんにちは 한국어 "
    "\u1112\u1161\u11ab สวัสดี नमस्ते مرحبا a\u0323\u0307\u0301 "
    "😀 👩\u200d👩\u200d👧 🇫🇷 . , ... !? -- (){} a_b $ + ` ▁ ▁▁ "
    "<0x41> <s> </s> <s <|im_end|> <|endoftext|>"
)
FRAGMENTS = [
    *WORDS.split(),
    *[
        " ",
        " ",
        " ",
        " ",
        "  ",
        "     ",
        "\n",
        "\n\n\n",
        "\r\n",
        "\t",
        " \n ",
        "\u180e",
        "\u00a0",
        "\u3000",
        "\x85",
    ],
    *[
        "\x00",
        "\x1c",
        "\x7f",
        "\u00ad",
        "\u200b",
        "\ufeff",
        "\u2028",
        "<tool>",
        "[L]",
        "[R]",
        "word",
        "Norm",
    ],
]
BLOCKS = [
    (0x20, 0x7F),
    (0x20, 0x7F),
    (0, 0x250),
    (0x300, 0x34F),
    (0x400, 0x480),
    (0x2000, 0x205F),
    (0x4E00, 0x9FA5),
]


def strings(count, seed=0):
    source = random.Random(seed)

    def fragment():
        return (
            source.choice(FRAGMENTS)
            if source.random() < 0.8
            else chr(source.randrange(*source.choice(BLOCKS)))
        )

    return [
        "a\n\n\nb",
        *("".join(fragment() for _ in range(source.randrange(12))) for _ in range(count)),
    ]


def ask(path, requests):
    lines = run("tests/text_tokenizer_driver", path, stdin=json.dumps(requests)).stdout.split("\n")[
        :-1
    ]
    return [json.loads(line) for line in lines]


def compare(reference, paths, texts):
    bare = [
        encoding.ids for encoding in reference.encode_batch_fast(texts, add_special_tokens=False)
    ]
    framed = [encoding.ids for encoding in reference.encode_batch_fast(texts)]
    decoded = [reference.decode_batch(framed, skip_special_tokens=skip) for skip in (False, True)]
    for path in paths:
        for text, answer, *expected in zip(
            texts, ask(path, texts), bare, framed, *decoded, strict=True
        ):
            assert answer == expected, (path.name, text[:100])


def save(tokenizer, folder):
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder / "tokenizer.json"
