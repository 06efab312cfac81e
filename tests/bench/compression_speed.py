"""The wall time of a recorded agent run with the flowkv profile, against the cache alone.

python3 tests/bench/compression_speed.py CONVERSATION.json [--model MODEL] [--count-only]

The two servers take each turn one after the other, so that both meet the same noise. The one that
waits is stopped, and so has no idle time to work in. Every reply has the same length. The cache
alone needs a context that holds the whole run. It fails if the compressor drops a turn.
"""

import argparse
import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from compression_support import DROP_MARK, Client, Message, Run, new_parser, serve


@dataclass
class Side:
    """One server, and what the run has cost it."""

    name: str
    client: Client
    seconds: float = 0
    read: int = 0
    attended: int = 0  # Pairs of a token and one before it.
    longest: int = 0
    epochs: int = 0
    previous: list[int] = field(default_factory=list)

    @contextlib.contextmanager
    def awake(self) -> Iterator[None]:
        self.client.process.send_signal(signal.SIGCONT)
        yield
        self.client.process.send_signal(signal.SIGSTOP)

    def play(self, request: Message, reply_tokens: int) -> None:
        sampling = {"max_tokens": reply_tokens, "ignore_eos": True, "temperature": 0}
        started = time.monotonic()
        reply = self.client.post("/v1/chat/completions", request | sampling)
        self.seconds += time.monotonic() - started
        report, usage = reply["reprise"], reply["usage"]
        if usage["completion_tokens"] != reply_tokens:
            raise SystemExit(f"a reply has {usage['completion_tokens']} tokens; raise --context")
        self._add(report["reused"], usage["prompt_tokens"], reply_tokens)
        self.epochs += (report["miss"] or {}).get("reason") == "compressed"

    def count(self, request: Message, reply_tokens: int) -> None:
        """What a dense model would read, without running it."""
        tokens = self.client.tokens(request)
        reused = len(os.path.commonprefix([self.previous, tokens]))
        self._add(reused, len(tokens), reply_tokens)
        self.epochs += reused < len(self.previous)
        self.previous = tokens

    def _add(self, reused: int, length: int, reply_tokens: int) -> None:
        self.read += length - reused
        self.attended += ((length + reply_tokens) ** 2 - reused**2) // 2
        self.longest = max(self.longest, length)

    def __str__(self) -> str:
        timed = f"{self.seconds:.1f} s, " if self.seconds else ""
        return (
            f"{self.name}: {timed}{self.read} tokens read, {self.attended / 1e6:.0f} M pairs "
            f"attended, longest prompt {self.longest}, {self.epochs} epochs"
        )


@contextlib.contextmanager
def side(options: argparse.Namespace, profile: str, context: int) -> Iterator[Side]:
    settings = [f"model.context={context}", "use.drafter=off"]
    if profile == "flowkv" and options.scorer:
        settings.append(f"plugin.flowkv.scorer={options.scorer}")
    with serve(options, profile, settings) as client:
        client.process.send_signal(signal.SIGSTOP)
        yield Side(f"{profile}, context {context}", client)


def compare(short: Side, whole: Side, run: Run, options: argparse.Namespace) -> None:
    step = Side.count if options.count_only else Side.play
    requests = [run.request(end) for end in run.replies()[: options.turns]]
    for turn, request in enumerate(requests, 1):
        for each in (short, whole) if turn % 2 else (whole, short):
            with each.awake():
                step(each, request, options.reply)
        if not options.count_only:
            print(f"turn {turn}: {short.seconds:.1f} s and {whole.seconds:.1f} s", file=sys.stderr)
    with short.awake():
        if DROP_MARK in short.client.prompt(requests[-1]):
            raise SystemExit("whole turns were dropped; raise --context")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--turns", type=int, default=30)
    parser.add_argument("--reply", type=int, default=32, help="tokens in each reply")
    parser.add_argument("--context", type=int, default=20480, help="with the compressor")
    parser.add_argument("--full-context", type=int, default=49152, help="without it")
    parser.add_argument("--scorer", help="in place of the profile's")
    parser.add_argument("--count-only", action="store_true", help="count tokens; time nothing")
    options = parser.parse_args()

    with (
        side(options, "flowkv", options.context) as short,
        side(options, "default", options.full_context) as whole,
    ):
        compare(short, whole, Run.read(options.conversation), options)
    print(short, whole, sep="\n")
    print(f"tokens read: {whole.read / short.read:.2f} times fewer")
    print(f"pairs attended: {whole.attended / short.attended:.2f} times fewer")
    if not options.count_only:
        print(f"wall time: {whole.seconds / short.seconds:.2f} times better")


if __name__ == "__main__":
    main()
