"""Our tokenizer as a function, and texts that are hard to tokenize."""

import json
import os
import random
import subprocess
import unicodedata
from pathlib import Path

TEXTS = [
    "",
    " ",
    "Hello, world! It's 3.14159 o'clock, and I'LL say they'Re wrong; 'ſ folds to 's.",
    "Größere Übungen für Straßenbahnfahrer; ¿dónde está el niño? L'été à Besançon, cœur brisé.",
    "Съешь же ещё этих мягких булок. Γαζέες καὶ μυρτιὲς δὲν θὰ βρῶ. İstanbul'da ılık su.",
    "今天的天气很好，我们去公园散步吧。東京は明日から雨が降るそうです。안녕하세요, 반갑습니다.",
    "مَرْحَبًا بالعالم ١٢٣٤٥ שָׁלוֹם עולם नमस्ते दुनिया १२३ สวัสดีชาวโลก வணக்கம் Tiếng Việt",
    "e\u0301 a\u0323\u0307 a\u0307\u0323 \u212b \u212a \u1112\u1161\u11ab \uac00\u11a7 \u0958",
    "👩\u200d👩\u200d👧\u200d👦 🇯🇵🇧🇷 👍🏽👍 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3 🦙.cpp ½ Ⅷ x² 𝔘𝔫𝔦",
    "def f(x):\n\tif x >= 10_000:\r\n        return {'a': [1,22,333,4444]}  # ok\n\n\n   \n",
    'template <class T>\nauto&& get(T* p) { return p->v[0x1F] << 2; }  /* "\\n" */\n',
    "a b  c\u00a0\u00a0d\u2003 e\u180e \u180ef\u0085\u0085g\u2028 \x0b\x0c \x1c\x1f h\u3000\ufeff",
    "".join(map(chr, range(256))),
    "in\x04g th\x13e \U00040000 \U00080000\U000c0000",
    "<|im_start|>user\nWeather in Zürich?<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
    '<tool_call>\n{"name": "weather", "arguments": {"city": "Zürich", "days": 3}}\n</tool_call>'
    "<|im_end|>\n<|im_start|>user\n<tool_response>\n-4 °C\n</tool_response><|im_end|><|endoftext|>",
    "<|begin_of_text|><|start_header_id|>assistant<|end_header_id|>\n\n"
    '<|python_tag|>{"name": "search", "parameters": {"q": "größe"}}<|eom_id|><|eot_id|>',
    "<|im_end <|im_end|<|im_end|>|> <<|im_start|>> <|im_end|>\u0338",
]

_FRAGMENTS = [*"  \n\r\t'.,<|>_19aZé", "  ", "'s", "'LL", "the", " the", "ing", "123", "\r\n"]


def _is_settled(character):
    """Libraries differ in their version of Unicode; `tokenizers` normalizes as version 9 did."""
    is_old = unicodedata.ucd_3_2_0.category(character) != "Cn"
    is_inert = not unicodedata.decomposition(character) and not unicodedata.combining(character)
    return unicodedata.category(character) not in ("Cn", "Cs", "Co") and (is_old or is_inert)


def settled_characters():
    return [chr(code) for code in range(0x32000) if _is_settled(chr(code))]


def random_texts(count, fragments=(), seed=0):
    """Characters of every category, evenly, among the `fragments` and bits of English."""
    by_category = {}
    for character in settled_characters():
        by_category.setdefault(unicodedata.category(character), []).append(character)
    pools = [*by_category.values(), *[[*_FRAGMENTS, *fragments]] * len(by_category)]
    draw = random.Random(seed)
    return [
        "".join(draw.choice(draw.choice(pools)) for _ in range(draw.randrange(40)))
        for _ in range(count)
    ]


def tokenize(model, texts, literal=False):
    """The output of the `tokenize` test program. With `literal`, each text is one literal span."""
    program = Path(os.environ["REPRISE_TEST_BUILD"]) / "tests/bin/tokenize"
    cases = [{"text": t, "literal": [[0, len(t.encode())]] if literal else []} for t in texts]
    result = subprocess.run([program, model], input=json.dumps(cases).encode(), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    return json.loads(result.stdout)


def assert_same_ids(model, texts, expected, literal=False):
    found = tokenize(model, texts, literal)["ids"]
    wrong = [case for case in zip(texts, found, expected, strict=True) if case[1] != case[2]]
    if wrong:
        text, ours, theirs = min(wrong, key=lambda case: len(case[0]))
        raise AssertionError(
            f"{len(wrong)} of {len(texts)} texts differ; "
            f"{text[:200]!a} gives {ours[:200]}, not {theirs[:200]}"
        )
