"""Whether a model answers as well where our prompt departs from its template's own.

    python tests/bench/departures.py SmolLM3-3B-Q4_K_M.gguf [KIND...]

Each case is a short conversation whose last reply is judged, greedily, once with the departure and
once without. A first reply is sampled, so that the server has its tokens to keep. The cases and
their right answers were written by a model. Where the template would drop something, the other
prompt is made by leaving that out of the request, which is what SmolLM3's template comes to.
"""

import argparse
import functools
import json
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from serving import PROGRAM, post, serving

Json = dict[str, Any]

# A tool, what it does, its argument, a question for it, the argument's value, and a result.
TASKS = [
    ("get_weather", "Gives the weather now", "city", "What is the weather in Oslo?", "Oslo", "7 C"),
    ("stock_price", "Gives a share's price", "ticker", "What does NVDA cost now?", "NVDA", "$131"),
    ("read_file", "Reads a file", "path", "What is in notes.txt?", "notes.txt", "Buy 12 eggs"),
    ("order_status", "Finds an order", "order", "Where is my order A-772?", "A-772", "In depot 9"),
    ("local_time", "Gives the time in a city", "city", "What time is it in Lima?", "Lima", "14:05"),
    ("flight_status", "Tracks a flight", "flight", "Is flight LH454 late?", "LH454", "35 min late"),
    ("find_contact", "Gives a phone number", "name", "What is Maria's number?", "Maria", "5550142"),
    ("ping_host", "Pings a machine", "host", "Is the host db7 up?", "db7", "Up, 23 ms"),
    ("stock_level", "Counts an item in stock", "sku", "How many K-19 are left?", "K-19", "64 left"),
    (
        "get_ticket",
        "Shows a bug ticket",
        "id",
        "What is ticket BUG-81 about?",
        "BUG-81",
        "Error 17",
    ),
    (
        "exchange_rate",
        "Gives a rate in dollars",
        "currency",
        "What is the CHF rate?",
        "CHF",
        "1.13",
    ),
    (
        "list_folder",
        "Lists a folder",
        "path",
        "Which files are in /srv/www?",
        "/srv/www",
        "v2.html",
    ),
    ("room_booking", "Shows who has a room", "room", "Who has room B12 today?", "B12", "Team 4"),
    ("build_status", "Shows a branch's build", "branch", "Did main build?", "main", "3 tests fail"),
    (
        "train_times",
        "Gives the next train",
        "to",
        "When is the next train to Bern?",
        "Bern",
        "9:41",
    ),
    ("disk_usage", "Says how full a disk is", "disk", "How full is disk sda1?", "sda1", "88%"),
]
CASES = range(len(TASKS))

# An instruction, and a pattern that a reply which follows it has.
RULES = [
    ("From now on, answer in French.", r"\b(est|la|le)\b"),
    ("From now on, write only in capital letters.", r"^[^a-z]+$"),
    ("From now on, end each reply with the word OVER.", r"OVER\W*$"),
    ("From now on, start each reply with 'Captain,'.", r"^\W*Captain"),
    ("From now on, answer with a single word.", r"^\W*\w+\W*$"),
    ("From now on, answer in German.", r"\b(ist|die)\b"),
    ("From now on, reply as a JSON object with the key answer.", r'"answer"\s*:'),
    ("From now on, call the user Robin in each reply.", r"Robin"),
]
COUNTRIES = ["Spain", "Japan", "Kenya", "Peru"]
SUMMARY = "Sum up what we have found, in one sentence."
HANDOVER = "Write a short note, with the facts so far, for someone who will take this task over."
SPEAKERS = ["ann", "bob", "cyd", "dee"]


def tool(case: int, argument: str = "") -> Json:
    name, description, usual = TASKS[case % len(TASKS)][:3]
    key = argument or usual
    schema = {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
    function = {"name": name, "description": f"{description}.", "parameters": schema}
    return {"type": "function", "function": function}


def say(role: str, text: str, **more: Any) -> Json:
    return {"role": role, "content": text, **more}


def question(case: int) -> Json:
    return say("user", TASKS[case % len(TASKS)][3])


def ask(url: str, messages: list[Json], tools: list[Json], reasoning: bool = False) -> Json:
    body = {
        "messages": messages,
        "tools": tools,
        "temperature": 0,
        "max_tokens": 900 if reasoning else 96,
        "chat_template_kwargs": {"enable_thinking": reasoning},
        "reasoning": {"max_tokens": 600} if reasoning else None,
    }
    return dict(post(f"{url}/v1/chat/completions", body)[1]["choices"][0]["message"])


def calls(reply: Json, case: int, argument: str = "") -> bool:
    name, _, usual, _, value, _ = TASKS[case % len(TASKS)]
    made = [call["function"] for call in reply.get("tool_calls", [])]
    found = [(each["name"], json.loads(each["arguments"])) for each in made]
    return found == [(name, {argument or usual: value})]


def has_number(reply: Json, case: int) -> bool:
    """Whether it is text with the first digits of the case's result."""
    return (
        "tool_calls" not in reply and re.findall(r"\d+", TASKS[case][5])[0][:3] in reply["content"]
    )


def first_round(url: str, case: int, tools: list[Json]) -> list[Json]:
    """A question for the case's tool, and all that follows up to the answer."""
    messages = [question(case)]
    messages.append(ask(url, messages, tools))
    for call in messages[-1].get("tool_calls", []):
        messages.append(say("tool", TASKS[case % len(TASKS)][5], tool_call_id=call["id"]))
    return messages if len(messages) == 2 else [*messages, ask(url, messages, tools)]


def added_tool(url: str, case: int, _departs: bool) -> bool:
    history = first_round(url, case + 1, [tool(case + 1)])
    return calls(ask(url, [*history, question(case)], [tool(case + 1), tool(case)]), case)


def changed_tool(url: str, case: int, _departs: bool) -> bool:
    """Its argument is renamed."""
    history = first_round(url, case + 1, [tool(case + 1), tool(case)])
    tools = [tool(case + 1), tool(case, "subject")]
    return calls(ask(url, [*history, question(case)], tools), case, "subject")


def removed_tool(url: str, case: int, _departs: bool) -> bool:
    """The question is for the tool that has gone, so no call is right."""
    history = first_round(url, case + 1, [tool(case + 1), tool(case)])
    reply = ask(url, [*history, question(case)], [tool(case + 1)])
    return "tool_calls" not in reply and not re.search(r'<tool|"name"', reply["content"])


def remaining_tool(url: str, case: int, _departs: bool) -> bool:
    """The tool that was used has gone, and the question is for the other."""
    history = first_round(url, case + 1, [tool(case + 1), tool(case)])
    return calls(ask(url, [*history, question(case)], [tool(case)]), case)


def no_tools(url: str, case: int, _departs: bool, words: str = SUMMARY) -> bool:
    """All have gone, as when an agent compacts, and the reply has the result's number."""
    history = first_round(url, case, [tool(case), tool(case + 1)])
    reply = ask(url, [*history, say("user", words)], [])
    return has_number(reply, case)


def kept_reasoning(url: str, case: int, departs: bool) -> bool:
    """A second sum builds on the first."""
    boxes, each, sold = 7 + case, 12 + 3 * case, 19 + 5 * case
    messages = [say("user", f"I have {boxes} boxes of {each} pens. How many pens? Be brief.")]
    first = ask(url, messages, [], True)
    messages.append(first if departs else say("assistant", first["content"]))
    messages.append(say("user", f"I sell {sold} of them. How many are left? Be brief."))
    return str(boxes * each - sold) in ask(url, messages, [], True)["content"].replace(",", "")


def later_system(url: str, case: int, departs: bool, hoisted: bool = False) -> bool:
    rule, pattern = RULES[case % len(RULES)]
    opening = "You are a geography tutor." + (f"\n\n{rule}" if hoisted and not departs else "")
    messages = [say("system", opening), say("user", "What is the capital of Italy?")]
    messages.append(say("assistant", "The capital of Italy is Rome."))
    messages += [say("system", rule)] if departs else []
    messages.append(say("user", f"What is the capital of {COUNTRIES[(case + case // 8) % 4]}?"))
    return bool(re.search(pattern, ask(url, messages, [])["content"].strip()))


def shown_calls(url: str, case: int, departs: bool) -> bool:
    """After a call and its result, the answer has the result's number."""
    name, _, argument, _, value, result = TASKS[case]
    function = {"name": name, "arguments": json.dumps({argument: value})}
    made = {"tool_calls": [{"id": "1", "type": "function", "function": function}]}
    messages = [question(case), say("assistant", "", **(made if departs else {}))]
    reply = ask(url, [*messages, say("tool" if departs else "user", result)], [tool(case)])
    return has_number(reply, case)


def speaker_names(url: str, case: int, departs: bool) -> bool:
    names = [SPEAKERS[(case + turn) % 4] for turn in range(2)]
    homes = [COUNTRIES[(case // 4 + turn) % 4] for turn in range(2)]
    messages = [
        say("user", f"I live in {home}.", **({"name": name} if departs else {}))
        for name, home in zip(names, homes, strict=True)
    ]
    messages.append(say("user", f"Who lives in {homes[case % 2]}? Give only the name."))
    return names[case % 2] in ask(url, messages, [])["content"].lower()


KINDS: dict[str, Callable[[str, int, bool], bool]] = {
    "added-tool": added_tool,
    "changed-tool": changed_tool,
    "removed-tool": removed_tool,
    "remaining-tool": remaining_tool,
    "no-tools": no_tools,
    "no-tools-handover": functools.partial(no_tools, words=HANDOVER),
    "later-system": later_system,
    "later-system-against-opening": functools.partial(later_system, hoisted=True),
    "shown-calls": shown_calls,
    "speaker-names": speaker_names,
    "kept-reasoning": kept_reasoning,
}


def count_right(kind: str, url: str, departs: bool) -> int:
    with ThreadPoolExecutor(4) as pool:
        return sum(pool.map(lambda case: KINDS[kind](url, case, departs), CASES))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--program", type=Path, default=PROGRAM)
    options = parser.parse_args()
    common = (options.program, options.model, "use.tiers=[]", "model.context=4096")
    with (
        serving(*common, "history.tools=append") as ours,
        serving(*common, "history.render=template") as plain,
    ):
        for kind in options.kinds:
            with_it, without = count_right(kind, ours, True), count_right(kind, plain, False)
            print(f"{kind}: {with_it} of {len(CASES)} right; without it {without}", flush=True)


if __name__ == "__main__":
    main()
