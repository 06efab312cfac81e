"""Going back to a long conversation after another model has had the memory, against the router of
llama-server.

python3 tests/bench/swap.py A.gguf B.gguf --peer path/to/llama-server --limit 2G

--limit is a memory.limit that holds either model, and not both. Each server keeps one conversation
with A, and B answers a short request before each of its turns. The time is that of the whole turn:
unloading B, loading A, and a reply of one token.
"""

import argparse
import contextlib
import json
import tempfile
from pathlib import Path
from typing import Any

from serving import PROGRAM, get, post, running, spread

SOURCES = sorted((Path(__file__).resolve().parents[2] / "core").rglob("*.hpp"))


class Conversation:
    def __init__(self, url: str, opening: str) -> None:
        self.url = url
        self.messages = [{"role": "user", "content": opening}]

    def ask(self, model: str, messages: list[dict[str, str]]) -> tuple[float, Any]:
        body = {"model": model, "messages": messages, "max_tokens": 1, "temperature": 0}
        return post(f"{self.url}/v1/chat/completions", body)

    def turn(self) -> tuple[float, int, int]:
        """The seconds, the prompt's tokens, and how many of those were cached."""
        seconds, reply = self.ask("a", self.messages)
        answer = reply["choices"][0]["message"]["content"] or ""
        self.messages.append({"role": "assistant", "content": answer})
        self.messages.append({"role": "user", "content": "Go on."})
        usage = reply["usage"]
        return seconds, usage["prompt_tokens"], usage["prompt_tokens_details"]["cached_tokens"]

    def swap(self) -> None:
        self.ask("b", [{"role": "user", "content": "Give this a title."}])


def opening_of(url: str, tokens: int) -> str:
    text = "".join(source.read_text() for source in SOURCES)[: 8 * tokens]
    ids = post(f"{url}/tokenize", {"model": "a", "content": text, "parse_special": False})[1]
    return str(
        post(f"{url}/detokenize", {"model": "a", "tokens": ids["tokens"][:tokens]})[1]["content"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs=2, type=Path)
    parser.add_argument("--peer", type=Path, required=True)
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--limit", required=True)
    parser.add_argument("--tokens", type=int, default=8000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-option", action="append", default=[], help="such as --device=none")
    options = parser.parse_args()
    context = options.tokens + 1024
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as servers:
        folder = Path(scratch, "models")
        folder.mkdir()
        settings = [f"memory.limit={options.limit}", f"model.context={context}", "use.backend=cpu"]
        settings.append(f"plugin.disk.path={scratch}/pages")
        for name, path in zip("ab", options.models, strict=True):
            (folder / f"{name}.gguf").symlink_to(path.resolve())
            settings.append(f"models.{name}.source={path.resolve()}")
        ours = [options.program, "serve", *(f"--set={it}" for it in settings)]
        peer = [options.peer, "--models-dir", folder, "--models-max", 1, "--ctx-size", context]
        peer += [word for it in options.peer_option for word in it.split("=", 1)]
        urls = [servers.enter_context(running(command)) for command in (ours, peer)]
        opening = opening_of(urls[0], options.tokens)
        talks = {"Reprise": Conversation(urls[0], opening), "peer": Conversation(urls[1], opening)}
        for name, talk in talks.items():
            print(f"{name}: the first turn takes {talk.turn()[0]:.1f} s")
        ratios = []
        for _ in range(options.rounds):
            times = {}
            for name, talk in talks.items():
                talk.swap()
                times[name], prompt, cached = talk.turn()
                print(f"{name}: {times[name]:.2f} s, {cached} of {prompt} tokens cached")
            ratios.append(times["peer"] / times["Reprise"])
        loads = [it["loads"] for it in json.loads(get(f"{urls[0]}/health"))["models"]]
        if loads != [options.rounds + 1, options.rounds]:
            raise SystemExit("both models fitted, so there was no swap; lower --limit")
    print(f"{spread(ratios, 1)} times as fast")


if __name__ == "__main__":
    main()
