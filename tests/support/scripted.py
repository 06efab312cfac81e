"""A model that says what a test tells it to, through the backend in tests/support/plugins/scripted.

    script = Script(tmp_path / "script")
    server = start(script.settings, script.write_model())
    script.say("Hello.")                  # the reply to anything
    script.on("weather", "It rains.")     # but of the cues in a prompt, the last one decides

A reply is sampled a byte at a time, which is not how the tokenizer splits it. Where a constraint
forbids the script's next byte, the model ends its reply, or else closes what is open.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from support import tiny_models, tiny_vocabulary, tool_templates

HEADER = "<|im_start|>assistant\n"
_FALLBACK = [tiny_models.TOKEN_IDS["<|im_end|>"], *b'"}]{<>0']


def _lines(rows: Iterable[Iterable[int]]) -> str:
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


class Script:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        byte_of = {letter: byte for byte, letter in enumerate(tiny_vocabulary.ALPHABET)}
        pieces = ([byte_of[letter] for letter in token] for token in tiny_models.TOKENS)
        (folder / "vocabulary").write_text(_lines(pieces))
        plugins = Path(os.environ["REPRISE_TEST_BUILD"]) / "tests/plugins/scripted"
        self.settings: dict[str, Any] = {
            "plugins.path": [str(plugins)],
            "use.backend": "scripted",
            "plugin.scripted.folder": str(folder),
        }
        self.header = HEADER  # A reply starts after the last of these.
        self.reset()

    def write_model(self, architecture: str = "llama", form: str = "hermes", **more: Any) -> Path:
        """With "qwen35" the backend keeps a recurrent state, which cannot be wound back."""
        options = {"context": 16384, "chat_template": tool_templates.template(form)} | more
        return Path(tiny_models.write_folder(self.folder / "tiny", architecture, **options))

    def reset(self) -> None:
        self._replies: dict[str, Iterable[int]] = {"": b"OK"}
        self._step_milliseconds = 0
        self._save()

    def say(self, reply: str | Iterable[int]) -> None:
        self.on("", reply)

    def on(self, cue: str, reply: str | Iterable[int]) -> None:
        """A reply is text, or token ids."""
        self._replies[cue] = reply.encode() if isinstance(reply, str) else reply
        self._save()

    def pace(self, step_milliseconds: int) -> None:
        self._step_milliseconds = step_milliseconds
        self._save()

    def stalled(self) -> contextlib.AbstractContextManager[None]:
        """Meanwhile no step ends."""
        (self.folder / "held").unlink(missing_ok=True)
        return self._flag("hold")

    def is_stalled(self) -> bool:
        return (self.folder / "held").exists()

    def failing(self) -> contextlib.AbstractContextManager[None]:
        """Meanwhile every step fails."""
        return self._flag("fail")

    @contextlib.contextmanager
    def _flag(self, name: str) -> Iterator[None]:
        (self.folder / name).touch()
        try:
            yield
        finally:
            (self.folder / name).unlink()

    def _save(self) -> None:
        rows: list[Iterable[int]] = [[self._step_milliseconds], self.header.encode(), _FALLBACK]
        for cue, reply in self._replies.items():
            rows += [cue.encode(), reply]
        (self.folder / "next").write_text(_lines(rows))
        (self.folder / "next").replace(self.folder / "script")
