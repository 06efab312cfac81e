"""What all Python tests share. pyproject.toml puts this folder on the path, for `support`."""

import os

import pytest

# A developer's own settings would reach every program that a test starts.
for name in list(os.environ):
    if name.startswith("REPRISE_") and not name.startswith("REPRISE_TEST_"):
        del os.environ[name]

pytest.register_assert_rewrite("support")
