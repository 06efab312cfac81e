"""The kinds of model that the cache's end-to-end tests run on, by their tiny architectures."""

import os

import pytest

from support.tiny_families import FAMILIES

USUAL = {"dense": "llama", "hybrid": "qwen35"}
# Each keeps something else: an index, windows, windows with sinks, a latent.
_QUICK = ("qwen4", "gemma4", "gpt-oss", "glm")
OTHERS = tuple(FAMILIES) if os.environ.get("REPRISE_TEST_FULL") else _QUICK
HYBRIDS = ("qwen35", "qwen4", "qwen3-next")

# Unless it is indirect, fixtures that were made for another architecture stay in use.
every_kind = pytest.mark.parametrize(
    "architecture",
    [*USUAL.values(), *OTHERS],
    ids=[*USUAL, *OTHERS],
    indirect=True,
    scope="session",
)
