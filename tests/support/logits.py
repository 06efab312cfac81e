"""Our logits, and how far they are from a reference."""

import inspect
import os
import subprocess
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

MAX_KL = 0.002
MIN_SAME_TOP = 0.98
MAX_RATIO_TO_LLAMA_CPP = 1.1
AS_STORED = "model.weights=as-stored"


def sample_text():
    """Prose and code that come with Python."""
    return topics["execmodel"][:2600] + "\n\n" + inspect.getsource(textwrap.TextWrapper)[-2400:]


def our_logits(model, tokens, *settings):
    """One row for each token. A setting is such as "model.weights=q8"."""
    program = Path(os.environ["REPRISE_TEST_BUILD"]) / "tests/bin/dump_logits"
    with tempfile.TemporaryDirectory() as scratch:
        given, taken = Path(scratch, "tokens.i32"), Path(scratch, "logits.f32")
        np.array(tokens, "<i4").tofile(given)
        result = subprocess.run([program, model, given, taken, *settings], capture_output=True)
        assert result.returncode == 0, result.stderr.decode()
        return np.fromfile(taken, "<f4").reshape(len(tokens), -1)


@dataclass
class Step:
    outputs: np.ndarray
    hidden: np.ndarray
    attributes: dict


def our_step(model, part, tokens, *settings, **arrays):
    """One feed. `arrays` are inputs, positions and embeddings, as dump_step takes them."""
    program = Path(os.environ["REPRISE_TEST_BUILD"]) / "tests/bin/dump_step"
    with tempfile.TemporaryDirectory() as scratch:
        for name, values in {"tokens": tokens, **arrays}.items():
            kind = "i" if name in ("tokens", "positions") else "f"
            np.array(values, f"<{kind}4").tofile(f"{scratch}/{name}.{kind}32")
        command = [program, model, part, scratch, AS_STORED, *settings]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0 and "warning" not in result.stderr, result.stderr
        outputs, hidden = (np.fromfile(f"{scratch}/{n}.f32", "<f4") for n in ("outputs", "hidden"))
    lines = map(str.split, result.stdout.splitlines())
    attributes = {name: list(map(float, values)) for name, *values in lines}
    rows = len(tokens) // int(attributes.get("merge_size", [1])[0]) ** 2
    return Step(outputs.reshape(rows, -1), hidden.reshape(len(tokens), -1), attributes)


def _log_softmax(row):
    shifted = row.astype(np.float64) - row.max()
    return shifted - np.log(np.exp(shifted).sum())


def mean_entropy(logits):
    return np.mean([-np.exp(row) @ row for row in map(_log_softmax, logits)])


@dataclass
class Agreement:
    kl: float  # the mean over positions of KL(reference || other), in nats
    same_top: float  # the share of positions with the same most likely token
    median_kl: float  # which a few tokens that get other experts or blocks hardly move

    def __str__(self):
        return f"KL {self.kl:.3g}, same top token {self.same_top:.1%}"


def agreement(reference, other):
    assert reference.shape == other.shape
    rows = zip(map(_log_softmax, reference), map(_log_softmax, other), strict=True)
    each = [np.exp(p) @ (p - q) for p, q in rows]
    kl = np.mean(each)
    assert np.isfinite(kl)
    return Agreement(kl, np.mean(reference.argmax(1) == other.argmax(1)), np.median(each))
