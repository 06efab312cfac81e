"""One conversation in each protocol, through its official package, behind one interface.

The packages check every reply and event against their own types. A reply goes back into the
history as the package gave it.
"""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any

import anthropic
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from support.server import PATIENCE, Server

Json = dict[str, Any]


def tool(name: str, strict: bool = False, **properties: Json) -> Json:
    schema = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    marks = {"strict": True} if strict else {}
    return {"name": name, "description": f"The tool {name}.", "parameters": schema, **marks}


def opening() -> str:
    """A system prompt that no server has seen, and so long that reading it again would show."""
    return f"{uuid.uuid4().int} " * 10


@dataclass
class Turn:
    reasoning: str
    text: str
    calls: list[tuple[str, Any]]  # those that the protocol calls complete
    finish: str  # "stop", "calls" or "length"
    prompt_tokens: int
    cached_tokens: int
    reply_tokens: int
    report: Json
    call_ids: list[str] = field(default_factory=list)
    events: list[Any] = field(default_factory=list)

    def said(self) -> tuple[Any, ...]:
        return self.reasoning, self.text, self.calls, self.finish

    def warns(self, words: str) -> bool:
        return any(words in warning for warning in self.report["warnings"])


def _options(server: Server, package: Any, key: str) -> Json:
    return {
        "api_key": key,
        "max_retries": 0,
        "timeout": PATIENCE,
        # There is no TLS here, and loading the certificates would be most of a test's time.
        "http_client": package.DefaultHttpxClient(trust_env=False, verify=False),
        "_strict_response_validation": True,
        "base_url": server.url + ("/v1" if package is openai else ""),
    }


class Client:
    """`ask` takes what every protocol can ask for, and spells it: `max_tokens`, `choice` ("none",
    "required" or a tool's name), `parallel`, `schema` and `reasoning` (False, or a budget)."""

    path: str
    error: type[Exception]
    previews: tuple[str, ...] = ()  # The routes that show or count the prompt of such a request.

    def __init__(
        self, server: Server, tools: list[Json] | None = None, system: str = "", key: str = "none"
    ) -> None:
        self.tools, self.system, self.key = tools or [], system, key
        self.extra: Json = {}  # Further fields of each request that `ask` sends.
        self.history: list[Any] = []
        self.turns: list[Turn] = []
        self.connect(server)

    def connect(self, server: Server) -> None:
        self.api: Any = openai.OpenAI(**_options(server, openai, self.key))

    def add(self, role: str, text: str) -> None:
        self.history.append({"role": role, "content": text})

    def ask(self, text: str | None = None, stream: bool = False, **wishes: Any) -> Turn:
        if text is not None:
            self.add("user", text)
        body = self.body(**wishes)
        if self.extra:
            body["extra_body"] = body.get("extra_body", {}) | self.extra
        turn = self._send(body, stream)
        assert turn.cached_tokens == turn.report["reused"]
        assert turn.prompt_tokens == turn.report["reused"] + turn.report["read"]
        self.turns.append(turn)
        return turn

    def answer_calls(self, *results: str) -> None:
        for call_id, result in zip(self.turns[-1].call_ids, results, strict=True):
            self.history.append(self._result(call_id, result))

    def body(self, **wishes: Any) -> Json:
        raise NotImplementedError

    def _send(self, body: Json, stream: bool) -> Turn:
        raise NotImplementedError

    def _result(self, call_id: str, text: str) -> Json:
        raise NotImplementedError


def _openai_wishes(wishes: Json, named: Any) -> Json:
    body: Json = {"model": "tiny"}
    if choice := wishes.get("choice"):
        body["tool_choice"] = choice if choice in ("none", "required") else named(choice)
    if "parallel" in wishes:
        body["parallel_tool_calls"] = wishes["parallel"]
    if (budget := wishes.get("reasoning")) is not None:
        spelled = {"effort": "none"} if budget is False else {"max_tokens": budget}
        body["extra_body"] = {"reasoning": spelled}
    return body


class Chat(Client):
    path = "/v1/chat/completions"
    previews = ("/apply-template", "/tokenize")
    error = openai.BadRequestError

    def body(self, **wishes: Any) -> Json:
        body = _openai_wishes(wishes, lambda name: {"type": "function", "function": {"name": name}})
        system = [{"role": "system", "content": self.system}] if self.system else []
        body |= {"messages": system + self.history, "max_tokens": wishes.get("max_tokens")}
        body["tools"] = [{"type": "function", "function": each} for each in self.tools]
        if schema := wishes.get("schema"):
            inner = {"name": "answer", "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": inner}
        return body

    def _send(self, body: Json, stream: bool) -> Turn:
        chunks = []
        if stream:
            state = ChatCompletionStreamState()
            options = {"stream": True, "stream_options": {"include_usage": True}}
            for chunk in self.api.chat.completions.create(**body, **options):
                chunks.append(chunk)
                state.handle_chunk(chunk)
            last, reply = chunks[-1], state.current_completion_snapshot
        else:
            last = reply = self.api.chat.completions.create(**body)
        choice, usage = reply.choices[0], last.usage
        self.history.append(choice.message.model_dump(exclude_none=True))
        calls = (choice.message.tool_calls or []) if choice.finish_reason == "tool_calls" else []
        return Turn(
            getattr(choice.message, "reasoning_content", ""),
            choice.message.content or "",
            [(call.function.name, json.loads(call.function.arguments)) for call in calls],
            {"tool_calls": "calls"}.get(choice.finish_reason, choice.finish_reason),
            usage.prompt_tokens,
            usage.prompt_tokens_details.cached_tokens,
            usage.completion_tokens,
            last.reprise,
            [call.id for call in calls],
            chunks,
        )

    def _result(self, call_id: str, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call_id, "content": text}


class Responses(Client):
    path = "/v1/responses"
    error = openai.BadRequestError

    def body(self, **wishes: Any) -> Json:
        body = _openai_wishes(wishes, lambda name: {"type": "function", "name": name})
        body |= {"input": self.history, "instructions": self.system, "store": False}
        body["tools"] = [{"type": "function", **each} for each in self.tools]
        body["max_output_tokens"] = wishes.get("max_tokens")
        if schema := wishes.get("schema"):
            body["text"] = {"format": {"type": "json_schema", "name": "answer", "schema": schema}}
        return body

    def _send(self, body: Json, stream: bool) -> Turn:
        events = []
        if stream:
            with self.api.responses.stream(**body) as source:
                events = list(source)
            assert [event.sequence_number for event in events] == list(range(len(events)))
            reply = events[-1].response
            assert events[-1].type == f"response.{reply.status}"
        else:
            reply = self.api.responses.create(**body)
        self.history += [item.model_dump(exclude_none=True) for item in reply.output]
        calls = [i for i in reply.output if i.type == "function_call" and i.status == "completed"]
        return Turn(
            "".join(item.content[0].text for item in reply.output if item.type == "reasoning"),
            reply.output_text,
            [(call.name, json.loads(call.arguments)) for call in calls],
            "length" if reply.status == "incomplete" else "calls" if calls else "stop",
            reply.usage.input_tokens,
            reply.usage.input_tokens_details.cached_tokens,
            reply.usage.output_tokens,
            reply.reprise,
            [call.call_id for call in calls],
            events,
        )

    def _result(self, call_id: str, text: str) -> Json:
        return {"type": "function_call_output", "call_id": call_id, "output": text}


_STOP_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "calls",
    "max_tokens": "length",
}


class Messages(Client):
    path = "/v1/messages"
    previews = ("/v1/messages/count_tokens",)
    error = anthropic.BadRequestError

    def connect(self, server: Server) -> None:
        self.api = anthropic.Anthropic(**_options(server, anthropic, self.key))

    def body(self, **wishes: Any) -> Json:
        body: Json = {"model": "tiny", "messages": self.history, "system": self.system}
        body["max_tokens"] = wishes.get("max_tokens", 2000)
        body["tools"] = [
            {"input_schema" if key == "parameters" else key: value for key, value in each.items()}
            for each in self.tools
        ]
        choice = wishes.get("choice", "auto")
        kind = {"auto": "auto", "none": "none", "required": "any"}.get(choice)
        body["tool_choice"] = {"type": kind} if kind else {"type": "tool", "name": choice}
        if "parallel" in wishes:
            body["tool_choice"]["disable_parallel_tool_use"] = not wishes["parallel"]
        body["thinking"] = {"type": "adaptive"}
        if (budget := wishes.get("reasoning")) is not None:
            enabled = {"type": "enabled", "budget_tokens": budget}
            body["thinking"] = {"type": "disabled"} if budget is False else enabled
        if schema := wishes.get("schema"):
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return body

    def _send(self, body: Json, stream: bool) -> Turn:
        events = []
        if stream:
            with self.api.messages.stream(**body) as source:
                events = list(source)
                reply = source.get_final_message()
            report = next(event.reprise for event in events if event.type == "message_delta")
        else:
            reply = self.api.messages.create(**body)
            report = reply.reprise
        blocks, usage = reply.content, reply.usage
        content = [block.model_dump(exclude_none=True) for block in blocks]
        self.history.append({"role": "assistant", "content": content})
        calls = [b for b in blocks if b.type == "tool_use" and reply.stop_reason == "tool_use"]
        return Turn(
            "".join(block.thinking for block in blocks if block.type == "thinking"),
            "".join(block.text for block in blocks if block.type == "text"),
            [(call.name, call.input) for call in calls],
            _STOP_REASONS[reply.stop_reason],
            usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens,
            usage.cache_read_input_tokens,
            usage.output_tokens,
            report,
            [call.id for call in calls],
            events,
        )

    def _result(self, call_id: str, text: str) -> Json:
        block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
        return {"role": "user", "content": [block]}


CLIENTS = [Chat, Responses, Messages]


def plain(body: Json) -> Json:
    """A client's request as the server gets it."""
    return {k: v for k, v in body.items() if k != "extra_body"} | body.get("extra_body", {})
