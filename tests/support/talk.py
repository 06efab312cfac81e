"""Conversations with a tiny model, through the official client, with what each turn should cost."""

import random
import string
from dataclasses import dataclass
from typing import Any

from support.server import Server

HEADER = "<|im_start|>assistant\n"


def chatml(messages: list[dict[str, str]]) -> str:
    return "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in messages)


@dataclass
class Turn:
    messages: list[dict[str, str]]
    text: str
    logprobs: Any
    prompt_tokens: int
    reply_tokens: int
    reused: int
    read: int
    source: str
    reason: str | None
    detail: str
    replayed: int
    warnings: list[str]


class Talk:
    """Messages are digits, a token each. So are replies, unless `alphabet` says otherwise: letters
    merge, so a reply of them is not tokenized as it was sampled."""

    def __init__(
        self,
        tokenizer: Any,
        seed: int = 0,
        system: str = "",
        alphabet: str = string.digits,
        model: str = "tiny",
    ) -> None:
        self.messages = [{"role": "system", "content": system}] if system else []
        self.model = model
        self.last: Turn | None = None
        self._tokenizer = tokenizer
        self._random = random.Random(seed)
        self._bias = {str(ord(letter)): 100 for letter in alphabet}

    def count(self, text: str) -> int:
        return len(self._tokenizer.encode(text).ids)

    def digits(self, count: int) -> str:
        return "".join(self._random.choices(string.digits, k=count))

    def ask(
        self, server: Server, messages: list[dict[str, str]], seed: int = 1, **fields: Any
    ) -> Turn:
        """One request, which leaves this conversation as it is."""
        reply = server.client.chat.completions.create(
            model=self.model,
            messages=messages,
            max_tokens=12,
            seed=seed,
            logit_bias=self._bias,
            logprobs=True,
            top_logprobs=3,
            extra_body=fields,
        )
        choice, usage, report = reply.choices[0], reply.usage, reply.reprise
        assert report["reused"] + report["read"] == usage.prompt_tokens
        miss = report["miss"] or {"reason": None, "detail": ""}
        return Turn(
            list(messages),
            choice.message.content,
            choice.logprobs.content,
            usage.prompt_tokens,
            usage.completion_tokens,
            **{key: report[key] for key in ("reused", "read", "source", "replayed", "warnings")},
            **miss,
        )

    def say(self, server: Server, length: int = 20, **fields: Any) -> Turn:
        """Appends a message and its reply."""
        self.messages.append({"role": "user", "content": self.digits(length)})
        self.last = self.ask(server, self.messages, len(self.messages), **fields)
        self.messages.append({"role": "assistant", "content": self.last.text})
        return self.last

    def append(self, server: Server, length: int = 20, after_a_branch: bool = False) -> Turn:
        """Like `say`, and it must read only its new message, and the previous reply's last token
        and closing. A server cannot tell a request that branched off from a turn that this one
        replaces, so only after one may it read that whole reply again, and name a miss."""
        allowed = 1 + self.count("<|im_end|>\n")
        if after_a_branch:
            allowed += self.count(HEADER) + self.last.reply_tokens - 1
        turn = self.say(server, length)
        new = self.count(chatml(turn.messages[-1:]) + HEADER)
        assert turn.read <= new + allowed, (len(turn.messages), turn.read, turn.detail)
        assert after_a_branch or turn.reason is None, turn.detail
        return turn

    def check_answer(self, cold: Server, turn: Turn, seed: int | None = None) -> None:
        """A turn has the text and the scores, to the last bit, of a server that reads it all."""
        again = self.ask(cold, turn.messages, seed or len(turn.messages), cache=False)
        assert again.reused == 0
        assert (turn.text, turn.logprobs) == (again.text, again.logprobs)
