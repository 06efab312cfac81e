"""Published models, from the Hugging Face cache or downloaded into it."""

from functools import cache
from pathlib import Path

from huggingface_hub import snapshot_download


@cache
def smollm2():
    files = ["*.json", "model.safetensors"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=files))


@cache
def smollm3():
    """It reasons and calls tools. The download is 6 GB."""
    files = ["*.json", "*.jinja", "*.safetensors"]
    return Path(snapshot_download("HuggingFaceTB/SmolLM3-3B", allow_patterns=files))


@cache
def smolvlm():
    """It takes pictures. The download is 0.5 GB."""
    files = ["*.json", "model.safetensors"]
    return Path(snapshot_download("HuggingFaceTB/SmolVLM-256M-Instruct", allow_patterns=files))


@cache
def minilm():
    """It gives embeddings. The download is 90 MB."""
    files = ["*.json", "model.safetensors"]
    return Path(snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=files))
