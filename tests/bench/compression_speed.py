"""The wall time of a recorded agent run with the flowkv profile, against the cache alone.

python3 tests/bench/compression_speed.py CONVERSATION.json [--model MODEL] [--count-only]

Requests follow each other without a gap, and every reply has the same length. The cache alone
needs a context that holds the whole run. It fails if the compressor drops a turn.
"""

import argparse
import os
import time
from dataclasses import dataclass

from compression_support import DROP_MARK, Client, Run, new_parser, serve


@dataclass
class Cost:
    seconds: float = 0
    read: int = 0
    attended: int = 0  # Pairs of a token and one before it.
    longest: int = 0
    epochs: int = 0

    def add(self, reused: int, length: int, reply: int) -> None:
        self.read += length - reused
        self.attended += ((length + reply) ** 2 - reused**2) // 2
        self.longest = max(self.longest, length)


def play(client: Client, run: Run, options: argparse.Namespace) -> Cost:
    cost = Cost()
    sampling = {"max_tokens": options.reply, "ignore_eos": True, "temperature": 0}
    started = time.monotonic()
    for end in run.replies()[: options.turns]:
        reply = client.post("/v1/chat/completions", run.request(end) | sampling)
        report, usage = reply["reprise"], reply["usage"]
        if usage["completion_tokens"] != options.reply:
            raise SystemExit(f"a reply has {usage['completion_tokens']} tokens; raise --context")
        cost.add(report["reused"], usage["prompt_tokens"], options.reply)
        cost.epochs += (report["miss"] or {}).get("reason") == "compressed"
    cost.seconds = time.monotonic() - started
    return cost


def count(client: Client, run: Run, options: argparse.Namespace) -> Cost:
    """What a dense model would read, without running it."""
    cost = Cost()
    previous: list[int] = []
    for end in run.replies()[: options.turns]:
        tokens = client.tokens(run.request(end))
        reused = len(os.path.commonprefix([previous, tokens]))
        cost.add(reused, len(tokens), options.reply)
        cost.epochs += reused < len(previous)
        previous = tokens
    return cost


def measure(profile: str, context: int, run: Run, options: argparse.Namespace) -> Cost:
    settings = [f"model.context={context}", "use.drafter=off"]
    if profile == "flowkv" and options.scorer:
        settings.append(f"plugin.flowkv.scorer={options.scorer}")
    with serve(options, profile, settings) as client:
        cost = (count if options.count_only else play)(client, run, options)
        if DROP_MARK in client.prompt(run.request(run.replies()[: options.turns][-1])):
            raise SystemExit("whole turns were dropped; raise --context")
    timed = "" if options.count_only else f"{cost.seconds:.1f} s, "
    print(
        f"{profile}, context {context}: {timed}{cost.read} tokens read, "
        f"{cost.attended / 1e6:.0f} M pairs attended, longest prompt {cost.longest}, "
        f"{cost.epochs} epochs",
        flush=True,
    )
    return cost


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--turns", type=int, default=30)
    parser.add_argument("--reply", type=int, default=32, help="tokens in each reply")
    parser.add_argument("--context", type=int, default=20480, help="with the compressor")
    parser.add_argument("--full-context", type=int, default=49152, help="without it")
    parser.add_argument("--scorer", help="in place of the profile's")
    parser.add_argument("--count-only", action="store_true", help="count tokens; time nothing")
    options = parser.parse_args()

    run = Run.read(options.conversation)
    short = measure("flowkv", options.context, run, options)
    whole = measure("default", options.full_context, run, options)
    print(f"tokens read: {whole.read / short.read:.2f} times fewer")
    print(f"pairs attended: {whole.attended / short.attended:.2f} times fewer")
    if not options.count_only:
        print(f"wall time: {whole.seconds / short.seconds:.2f} times better")


if __name__ == "__main__":
    main()
