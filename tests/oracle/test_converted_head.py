"""The converter's two files, --no-mtp and --mtp, draft as its one file with the head inside."""

from support import llama_cpp, tiny_models
from support.server import Server


def test_the_two_files_of_the_converter(tmp_path):
    folder = tiny_models.write_folder(tmp_path / "folder", "qwen35", mtp=True)
    found = []
    for name, flags in {"mtp-tiny": ["--mtp"], "tiny": ["--no-mtp"], "whole": []}.items():
        path = tmp_path / f"{name}-F32.gguf"
        llama_cpp.convert(folder, path, "--outtype", "f32", *flags, pre_tokenizer="qwen2")
        if "--mtp" in flags:
            continue
        # A draft ends where the head is unsure, so the count shows what the head computes.
        settings = {"plugin.mtp.adaptive": False, "plugin.mtp.min_probability": 0.04}
        with Server(path, tmp_path, settings | {"use.drafter": "mtp", "use.tiers": []}) as server:
            reply = server.post("/v1/completions", prompt="the rain", max_tokens=100, seed=1)
        found.append((reply["choices"], reply["reprise"]["drafted"], reply["reprise"]["accepted"]))
    assert found[0] == found[1] and found[0][1] > 0
