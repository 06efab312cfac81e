"""A conversation of pasted code, for a tiny model whose tokens are mostly bytes."""

import random
from typing import Any

from support.server import Server

CONTEXT = 4096
HIGH, LOW = int(0.8 * CONTEXT), int(0.4 * CONTEXT)
MARK = "[…"
# Letters merge, so such a reply is not tokenized as it was sampled.
_LETTERS = {str(ord(letter)): 100 for letter in "therain "}


class PastedCode:
    def __init__(self, seed: int = 0) -> None:
        self._random = random.Random(seed)
        self.messages: list[dict[str, Any]] = [{"role": "system", "content": "Be brief. " * 5}]

    def code(self, size: int) -> str:
        text = ""
        while len(text) < size:
            text += "let item_{} = café_{} + 1;\n".format(*self._random.sample(range(999), 2))
        return text

    def add(self, size: int, role: str = "user") -> None:
        self.messages.append({"role": role, "content": self.code(size)})

    def grow(self, *sizes: int) -> None:
        """Messages of the user's, with replies between them that no server gave."""
        for size in sizes:
            if self.messages[-1]["role"] == "user":
                self.add(1, "assistant")
            self.add(size)

    def send(self, server: Server, **fields: Any) -> Any:
        sampling = {"max_tokens": 8, "seed": len(self.messages), "logit_bias": _LETTERS}
        return server.post("/v1/chat/completions", messages=self.messages, **sampling, **fields)

    def turn(self, server: Server, size: int) -> Any:
        """Appends a message and its reply, and returns the report with the prompt's length."""
        self.add(size)
        reply = self.send(server)
        text = reply["choices"][0]["message"]["content"]
        self.messages.append({"role": "assistant", "content": text})
        return reply["reprise"] | {"length": reply["usage"]["prompt_tokens"]}

    def prompt(self, server: Server, **fields: Any) -> str:
        return str(server.post("/apply-template", messages=self.messages, **fields)["prompt"])

    def tokens(self, server: Server, **fields: Any) -> list[int]:
        return list(server.post("/tokenize", messages=self.messages, **fields)["tokens"])
