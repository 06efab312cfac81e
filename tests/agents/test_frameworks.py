"""pydantic-ai and openai-agents each finish a loop of dependent calls on the real SmolLM3.

Parallel calls are off: allowed them, this model makes the second call at once, with a placeholder.
"""

import asyncio
import re

import agents
import anthropic
import openai
import pydantic
import pydantic_ai
import pytest
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from support import real_models
from support.server import Server

MODEL = "HuggingFaceTB/SmolLM3-3B"
INSTRUCTIONS = "You help a shop's staff. Look facts up with the tools, one call at a time."
THEN_JSON = "Then answer, without a call, with one line of JSON."
QUESTION = "Find order A-772, and then its customer. What are the customer's name and city?"
MOST_STEPS = 6
MAX_TOKENS = 1400
CONSOLE_LINE = r"request \d+: prompt (\d+), reused (\d+) .*?, wrote (\d+)"


class Customer(pydantic.BaseModel):
    customer_name: str  # After a key "name", which calls have too, the model writes a tool's.
    city: str


class Shop:
    """Only the first tool's result has the second's argument."""

    def __init__(self):
        self.asked = []
        self.tools = [self.get_order, self.get_customer]

    def get_order(self, order_id: str) -> dict:
        """Gives an order's item and the id of its customer."""
        self.asked.append(order_id)
        return {"item": "lamp", "customer_id": "C-4091"} if order_id == "A-772" else {}

    def get_customer(self, customer_id: str) -> dict:
        """Gives a customer's name and city."""
        self.asked.append(customer_id)
        return {"name": "Maria", "city": "Bergen"} if customer_id == "C-4091" else {}


def connect(package, url):
    kind = openai.AsyncOpenAI if package is openai else anthropic.AsyncAnthropic
    client = package.DefaultAsyncHttpxClient(trust_env=False)
    return kind(base_url=url, api_key="none", max_retries=0, timeout=1800, http_client=client)


async def with_pydantic_ai(url, protocol, reasoning, shop):
    # This is greedy too. pydantic-ai would drop a temperature on Messages.
    settings = {"max_tokens": MAX_TOKENS, "parallel_tool_calls": False, "extra_body": {"min_p": 1}}
    output = Customer
    if protocol == "messages":
        provider = AnthropicProvider(anthropic_client=connect(anthropic, url))
        model = AnthropicModel(MODEL, provider=provider)
        if reasoning:
            settings["anthropic_thinking"] = {"type": "enabled", "budget_tokens": 1024}
            # With thinking, pydantic-ai asks for the output in words: "Always respond with a JSON
            # object". The model then shows its calls as examples, with a note, and those stay text.
            output = pydantic_ai.PromptedOutput(
                Customer, template=THEN_JSON + " Its schema: {schema}"
            )
    else:
        kind = OpenAIChatModel if protocol == "chat" else OpenAIResponsesModel
        model = kind(MODEL, provider=OpenAIProvider(openai_client=connect(openai, f"{url}/v1")))
        settings["openai_reasoning_effort"] = "low" if reasoning else "none"
    agent = pydantic_ai.Agent(
        model, instructions=INSTRUCTIONS, tools=shop.tools, output_type=output
    )
    limits = pydantic_ai.UsageLimits(request_limit=MOST_STEPS)
    result = await agent.run(QUESTION, model_settings=settings, usage_limits=limits)
    parts = [part for message in result.all_messages() for part in message.parts]
    return result.output, any(part.part_kind == "thinking" for part in parts)


async def with_openai_agents(url, protocol, reasoning, shop):
    agents.set_tracing_disabled(True)  # Or it would send the run to OpenAI.
    kind = agents.OpenAIChatCompletionsModel if protocol == "chat" else agents.OpenAIResponsesModel
    effort = {"effort": "low" if reasoning else "none"}
    settings = agents.ModelSettings(
        temperature=0, max_tokens=MAX_TOKENS, reasoning=effort, parallel_tool_calls=False
    )
    agent = agents.Agent(
        name="shop",
        # This framework sends the schema only as a format, which the model does not see.
        instructions=f"{INSTRUCTIONS} {THEN_JSON}",
        model=kind(MODEL, connect(openai, f"{url}/v1")),
        model_settings=settings,
        tools=[agents.function_tool(tool) for tool in shop.tools],
        output_type=Customer,
    )
    result = await agents.Runner.run(agent, QUESTION, max_turns=MOST_STEPS)
    return result.final_output, any(item.type == "reasoning_item" for item in result.new_items)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The template shows the date, which is fixed here so that each run has the same tokens."""
    model, scratch = real_models.smollm3(), tmp_path_factory.mktemp("smollm3")
    source = (model / "chat_template.jinja").read_text("utf-8")
    template = scratch / "template.jinja"
    template.write_text(source.replace("%d %B %Y", "31 December 2026"), "utf-8")
    with Server(model, scratch, {"model.template": str(template)}) as server:
        yield server


@pytest.mark.parametrize("reasoning", [False, True], ids=["direct", "reasoning"])
@pytest.mark.parametrize(
    ("framework", "protocol"),
    [
        (with_pydantic_ai, "chat"),
        (with_pydantic_ai, "responses"),
        (with_pydantic_ai, "messages"),
        (with_openai_agents, "chat"),
        (with_openai_agents, "responses"),
    ],
)
def test_a_loop_ends_in_typed_output_and_stays_warm(server, framework, protocol, reasoning):
    shop, start = Shop(), len(server.log())
    output, reasoned = asyncio.run(framework(server.url, protocol, reasoning, shop))
    log = server.log()[start:]
    assert output == Customer(customer_name="Maria", city="Bergen"), log
    assert (shop.asked[0], shop.asked[-1], reasoned) == ("A-772", "C-4091", reasoning)
    steps = [tuple(map(int, line)) for line in re.findall(CONSOLE_LINE, log)]
    assert len(steps) >= 3, log
    for (prompt, _, wrote), (_, reused, _) in zip(steps, steps[1:], strict=False):
        assert reused >= prompt + wrote - 1, log
