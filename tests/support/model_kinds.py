"""The kinds of model that the cache's end-to-end tests run on, by their tiny architectures."""

import pytest

USUAL = {"dense": "llama", "hybrid": "qwen35"}
# Each keeps something else: an index, windows, windows with sinks, a latent.
OTHERS = ("qwen4", "gemma4", "gpt-oss", "glm")
HYBRIDS = ("qwen35", "qwen4")

# Unless it is indirect, fixtures that were made for another architecture stay in use.
every_kind = pytest.mark.parametrize(
    "architecture",
    [*USUAL.values(), *OTHERS],
    ids=[*USUAL, *OTHERS],
    indirect=True,
    scope="session",
)
