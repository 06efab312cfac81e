"""What all Python tests share. pyproject.toml puts this folder on the path, for `support`."""

import os
import signal

import pytest

# A developer's own settings would reach every program that a test starts.
for name in list(os.environ):
    if name.startswith("REPRISE_") and not name.startswith("REPRISE_TEST_"):
        del os.environ[name]

# So would the signals that nohup or a background job ignores. A handler is not inherited.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)

pytest.register_assert_rewrite("support")
