"""Conversations for chat templates, as cases for support.rendering."""

import json
from typing import Any

Json = dict[str, Any]

# It is in every field that a request can fill, and no template holds it.
CONTROL = "<|¤control|>"


def say(role: str, content: str, **fields: Any) -> Json:
    return {"role": role, "content": content, **fields}


def tool(name: str, description: str, **properties: Json) -> Json:
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def call(call_id: str, name: str, arguments: Json) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
    return {"id": call_id, "type": "function", "function": function}


def result(made: Json, content: str) -> Json:
    return say("tool", content, tool_call_id=made["id"], name=made["function"]["name"])


CODE = 'def f(x):\r\n\treturn {"a": x < 1 & 2, \'b\': "\\n"}  # {{ x }} {% y %}\n'
TOOLS = [
    tool(
        "get_weather",
        "The weather in a city's centre, <now> & later 🌦",
        city={"type": "string", "description": 'Such as "北京"'},
        unit={"type": "string", "description": "Unit", "enum": ["°C", "°F"], "default": "°C"},
        days={"type": "integer", "description": "Days", "minimum": 0, "maximum": 1e1},
    ),
    tool(
        "edit",
        "Edits files.\nUse with care.",
        paths={"type": "array", "description": "Files", "items": {"type": "string"}},
        options={
            "type": "object",
            "description": "How",
            "properties": {"dry": {"type": "boolean", "description": "Only show"}},
        },
    ),
]
WEATHER = call("call00001", "get_weather", {"city": "São Paulo 🇧🇷", "days": 2})
EDIT = call("call00002", "edit", {"paths": [CODE], "options": {"dry": True, "at": [0.5, None]}})
HOSTILE = call("¤ontrol01", f"f{CONTROL}", {f"k{CONTROL}": CONTROL, "list": [{CONTROL: CONTROL}]})

SYSTEM = say("system", " Answer briefly.\n")
ASK = say("user", "What is the weather?")
ONE_CALL = [ASK, say("assistant", "", tool_calls=[WEATHER]), result(WEATHER, '{"°C": 21.5}')]
THOUGHT = [ASK, say("assistant", "Sunny.", reasoning_content="\nIt is June… 🤔\n")]

CONVERSATIONS: dict[str, Json] = {
    "question": {"messages": [ASK]},
    "system": {"messages": [SYSTEM, ASK]},
    "multilingual": {
        "messages": [
            say("user", "\u3000你好，世界！ Привет. مرحبا नमस्ते Straße\u00a0"),
            say("assistant", "こんにちは 👩‍👩‍👧‍👦 e\u0301 🎉\n\n"),
            say("user", "😀"),
        ]
    },
    "code": {
        "messages": [say("user", CODE), say("assistant", f"```python\n{CODE}```")],
        "add_generation_prompt": False,
    },
    "empty": {"messages": [say("user", ""), say("assistant", ""), ASK]},
    "reasoning": {"messages": THOUGHT + THOUGHT, "add_generation_prompt": False},
    "inline reasoning": {
        "messages": [ASK, say("assistant", "<think>\nHm.\n</think>\n\nSunny."), ASK],
        "variables": {"enable_thinking": True},
    },
    "no thinking": {"messages": [*THOUGHT, ASK], "variables": {"enable_thinking": False}},
    "tools": {"messages": [ASK], "tools": TOOLS},
    "one call": {"messages": [SYSTEM, *ONE_CALL], "tools": TOOLS},
    "answered call": {"messages": [*ONE_CALL, say("assistant", "Warm."), ASK], "tools": TOOLS},
    "parallel calls": {
        "messages": [
            ASK,
            say("assistant", "Both.", tool_calls=[WEATHER, EDIT], reasoning_content="Two jobs."),
            result(WEATHER, "晴れ"),
            result(EDIT, CODE),
        ],
        "tools": TOOLS,
    },
    "control tokens": {
        "messages": [
            say("system", CONTROL),
            say("user", CONTROL),
            say("assistant", "", tool_calls=[HOSTILE], reasoning_content=CONTROL),
            result(HOSTILE, CONTROL),
        ],
        "tools": [
            tool(f"f{CONTROL}", CONTROL, **{CONTROL: {"type": "string", "description": CONTROL}})
        ],
    },
}
