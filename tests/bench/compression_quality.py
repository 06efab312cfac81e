"""What each scorer keeps of a recorded agent run, beside truncation: docs/compression.md.

python3 tests/bench/compression_quality.py CONVERSATION.json [--measures names,loss,present]

names    The needed names that survive when every tool result is cut as early as it can be.
loss     The model's loss on the recorded replies that follow a cut result.
present  The needed names that are in the prompt when they are needed, in a context of --context.

The model's template must put results in <tool_response> tags, as one that knows no tools does.
"""

import argparse
import itertools
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from compression_support import Client, Message, Run, new_parser, serve

LONG_RESULT = 1500  # characters
NAME = re.compile(r"\b[A-Za-z_][A-Za-z0-9_]{5,}\b", re.ASCII)
RESULT = re.compile(r"<tool_response>\n(.*?)\n</tool_response>", re.DOTALL)
# With these marks every turn is an epoch, and it has only its first stage.
EAGER = ["high_water=2", "low_water=1", "least_keep=1", "drop_turns=false", "oversized=100%"]

Results = dict[int, str]  # By the message's place.


class Need(NamedTuple):
    name: str
    result: int
    reply: int


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def names_in(message: Message) -> set[str]:
    calls = [json.loads(call["function"]["arguments"]) for call in message.get("tool_calls") or []]
    return set(NAME.findall("\n".join(strings_in([message.get("content"), calls]))))


def long_results(run: Run) -> Results:
    return {
        index: message["content"]
        for index, message in enumerate(run.messages)
        if message["role"] == "tool" and len(message["content"]) > LONG_RESULT
    }


def find_needs(run: Run) -> list[Need]:
    places = defaultdict(list)
    for index, message in enumerate(run.messages):
        for name in names_in(message):
            places[name].append(index)
    results, replies = long_results(run), set(run.replies())
    twice = (Need(name, *where[:2]) for name, where in places.items() if len(where) > 1)
    return [
        n for n in twice if n.result in results and n.reply in replies and n.reply >= n.result + 4
    ]


def cut_results(client: Client, run: Run) -> Results:
    """The long results as the server shows them. Two more turns take the last out of the hot
    window."""
    ending = [{"role": "assistant", "content": "."}, {"role": "user", "content": "."}] * 2
    shown = RESULT.findall(client.prompt(Run(run.tools, run.messages + ending).request()))
    places = [index for index, message in enumerate(run.messages) if message["role"] == "tool"]
    by_place = dict(zip(places, shown, strict=True))
    return {index: by_place[index] for index in long_results(run)}


def truncate(client: Client, text: str, tokens: int) -> str:
    """The shortest head and tail that have at least that many tokens."""

    def ends(half: int) -> str:
        return f"{text[:half]}\n[…]\n{text[len(text) - half :]}"

    low, high = 0, len(text) // 2
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if client.count(ends(middle)) >= tokens else (middle + 1, high)
    return ends(low)


def with_baselines(client: Client, whole: Results, cut: dict[str, Results]) -> dict[str, Results]:
    """Truncation gets as many tokens of each result as any scorer does."""
    truncated = {
        index: truncate(client, text, max(client.count(each[index]) for each in cut.values()))
        for index, text in whole.items()
    }
    return cut | {"truncation": truncated, "uncompressed": whole}


def report_names(client: Client, run: Run, cut: dict[str, Results]) -> None:
    needs, whole = find_needs(run), long_results(run)
    print(f"{len(needs)} needed names in {len(whole)} results")
    for method, results in with_baselines(client, whole, cut).items():
        kept = sum(need.name in NAME.findall(results[need.result]) for need in needs)
        by_bytes = [len(results[i].encode()) / len(whole[i].encode()) for i in whole]
        by_tokens = [client.count(results[i]) / client.count(whole[i]) for i in whole]
        print(
            f"  {method}: {kept} survive ({kept / max(len(needs), 1):.1%}); a result keeps at most "
            f"{max(by_bytes):.1%} of its bytes and {max(by_tokens):.1%} of its tokens",
            flush=True,
        )


@dataclass
class Stretch:
    """The opening, a turn with long results, and turns after it. All but the first two of its
    replies are scored, since the compressor has seen those when it cuts."""

    run: Run
    results: Results

    def tokens(self, client: Client, results: Results, end: int | None = None) -> list[int]:
        messages = [
            message | {"content": results[index]} if index in self.results else message
            for index, message in enumerate(self.run.messages[:end])
        ]
        is_open = messages[-1]["role"] != "assistant"
        request = Run(self.run.tools, messages).request() | {"add_generation_prompt": is_open}
        return client.tokens(request)

    def losses(self, client: Client, results: Results) -> list[float]:
        request = {"prompt": self.tokens(client, results), "max_tokens": 0, "echo": True}
        reply = client.post("/v1/completions", request | {"logprobs": 0})
        scores = reply["choices"][0]["logprobs"]["token_logprobs"]
        losses = []
        for index in self.run.replies()[2:]:
            first, end = (len(self.tokens(client, results, at)) for at in (index, index + 1))
            losses += [-score for score in scores[first:end]]
        return losses


def find_stretches(client: Client, run: Run, options: argparse.Namespace) -> Iterator[Stretch]:
    """No reply is scored twice."""
    replies, whole = run.replies(), long_results(run)
    free = 0
    for turn, start in enumerate(replies[:-2]):
        own = [index for index in whole if start < index < replies[turn + 1]]
        if not own or turn + 2 < free:
            continue
        for last in range(min(turn + 1 + options.replies, len(replies) - 1), turn + 1, -1):
            part = Run(
                run.tools, run.messages[: replies[0]] + run.messages[start : replies[last] + 1]
            )
            if len(client.tokens(part.request())) <= options.stretch:
                yield Stretch(part, {index - start + replies[0]: whole[index] for index in own})
                free = last + 1
                break


def report_loss(client: Client, stretches: list[Stretch], cut: list[dict[str, Results]]) -> None:
    losses: dict[str, list[list[float]]] = defaultdict(list)
    for stretch, own in zip(stretches, cut, strict=True):
        for method, results in with_baselines(client, stretch.results, own).items():
            losses[method].append(stretch.losses(client, results))
        sums = ", ".join(f"{method} {sum(each[-1]):.1f}" for method, each in losses.items())
        print(f"{len(losses['truncation'][-1])} tokens: {sums}", file=sys.stderr)
    tokens = sum(map(len, losses["truncation"]))
    print(f"loss in nats a token, over {tokens} tokens in {len(stretches)} stretches")
    for method, each in losses.items():
        wins = sum(sum(a) < sum(b) for a, b in zip(each, losses["truncation"], strict=True))
        print(f"  {method}: {sum(map(sum, each)) / tokens:.4f}; below truncation in {wins}")


def report_present(run: Run, scorer: str, options: argparse.Namespace) -> None:
    settings = [f"model.context={options.context}", f"plugin.flowkv.scorer={scorer}"]
    needs = find_needs(run)
    with serve(options, "flowkv", settings) as client:
        places = sorted({need.reply for need in needs})
        shown = {end: set(NAME.findall(client.prompt(run.request(end)))) for end in places}
    kept = sum(need.name in shown[need.reply] for need in needs)
    print(f"{scorer}, context {options.context}: {kept} of {len(needs)} are there when needed")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--measures", default="names,loss")
    parser.add_argument("--scorers", default="names,attention")
    parser.add_argument("--stretch", type=int, default=4096, help="the most tokens in a stretch")
    parser.add_argument("--stretches", type=int, help="take only this many, from the start")
    parser.add_argument("--replies", type=int, default=4, help="the most scored in a stretch")
    parser.add_argument("--context", type=int, default=20480)
    options = parser.parse_args()
    measures, scorers = options.measures.split(","), options.scorers.split(",")

    run = Run.read(options.conversation)
    with serve(options, "default", ["use.tiers=[]"]) as plain:
        found = find_stretches(plain, run, options) if "loss" in measures else []
        stretches = list(itertools.islice(found, options.stretches))
        context = len(plain.tokens(run.request())) + 1024
        of_run: dict[str, Results] = {}
        of_stretches: list[dict[str, Results]] = [{} for _ in stretches]
        for scorer in scorers:
            settings = [f"plugin.flowkv.{each}" for each in [*EAGER, f"scorer={scorer}"]]
            with serve(options, "flowkv", [*settings, f"model.context={context}"]) as client:
                if "names" in measures:
                    of_run[scorer] = cut_results(client, run)
                for stretch, cut in zip(stretches, of_stretches, strict=True):
                    cut[scorer] = cut_results(client, stretch.run)
        if of_run:
            report_names(plain, run, of_run)
        if stretches:
            report_loss(plain, stretches, of_stretches)
    for scorer in scorers if "present" in measures else []:
        report_present(run, scorer, options)


if __name__ == "__main__":
    main()
