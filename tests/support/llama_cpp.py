"""llama.cpp as an oracle: its converter, its quantizer and its logits."""

import os
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest


def _folder(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set; ./run test --full sets it, given micromamba")
    return Path(os.environ[variable])


def source():
    return _folder("REPRISE_TEST_LLAMA_SOURCE")


def _program(name):
    return _folder("REPRISE_TEST_LLAMA_PREFIX") / "bin" / name


def _run(*command):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stderr[-3000:]


# The converter names a pre-tokenizer by a hash of its output. transformers forces Qwen's rules on
# any vocabulary in a qwen2 folder, which gives a borrowed one a hash that nobody knows.
_CONVERT_WITH_PRE_TOKENIZER = """
import sys
sys.path.insert(0, {source!r})
import convert_hf_to_gguf, conversion.base
conversion.base.TextModel.get_vocab_base_pre = lambda *_: {name!r}
convert_hf_to_gguf.main()
"""


# Some families' converters take only their own kind of vocabulary. This gives them a GGUF file's.
_CONVERT_WITH_VOCABULARY = """
import sys
sys.path.insert(0, {source!r})
import convert_hf_to_gguf, conversion.base, gguf

def copy_vocabulary(model):
    for field in gguf.GGUFReader({vocabulary!r}).fields.values():
        if field.name.startswith("tokenizer."):
            model.gguf_writer.add_key_value(field.name, field.contents(), *field.types)

prepare_metadata = conversion.base.TextModel.prepare_metadata

def prepare_with_vocabulary(model, *given, **named):
    model.set_vocab = lambda: copy_vocabulary(model)
    prepare_metadata(model, *given, **named)

conversion.base.TextModel.prepare_metadata = prepare_with_vocabulary
convert_hf_to_gguf.main()
"""


def convert(folder, target, *options, pre_tokenizer=None, vocabulary_of=None):
    script = [source() / "convert_hf_to_gguf.py"]
    if vocabulary_of:
        text = _CONVERT_WITH_VOCABULARY.format(source=str(source()), vocabulary=str(vocabulary_of))
        script = ["-c", text]
    if pre_tokenizer:
        script = [
            "-c",
            _CONVERT_WITH_PRE_TOKENIZER.format(source=str(source()), name=pre_tokenizer),
        ]
    _run(sys.executable, *script, folder, "--outfile", target, *options)
    return target


def quantize(model, kind):
    """Writes a file beside `model`, and returns its path."""
    target = model.with_stem(f"{model.stem}-{kind}")
    _run(_program("llama-quantize"), model, target, kind)
    return target


def matrix_types(model):
    return {t.tensor_type.name for t in gguf.GGUFReader(model).tensors if len(t.shape) > 1}


def logits(model, text, tokens, cache=None):
    """One row for each of `tokens`, which must be how llama.cpp tokenizes `text`.

    With a `cache` type such as "q4_0", the products are left to BLAS: use float weights.
    """
    output = model.with_suffix(".logits")
    # Given 32 tokens or more, a build with BLAS would bypass llama.cpp's own quantized kernels.
    options = ["--ubatch-size", "16", "--device", "none", "--flash-attn", "off", "--threads", "1"]
    if cache:
        options = ["-ctk", cache, "-ctv", cache, "--flash-attn", "on", "--threads", "1"]
    sizes = ["--ctx-size", str(len(tokens)), "--batch-size", str(len(tokens))]
    _run(_program("llama-results"), "-m", model, "-p", text, "-o", output, *options, *sizes)
    results = {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(output).tensors}
    output.unlink()
    assert results["tokens"].tolist() == tokens
    return results["logits"].reshape(len(tokens), -1)
