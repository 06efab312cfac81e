"""The dashboard, in headless Chromium."""

import re

import pytest
from playwright.sync_api import expect, sync_playwright
from tokenizers import Tokenizer

from support import tiny_models
from support.services import installed
from support.talk import Talk

MARKUP = "<img src=x onerror=alert(1)><b id=injected>"


@pytest.fixture(scope="module")
def browser():
    only_loopback = [
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    expect.set_options(timeout=60_000)
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=installed("chromium"), args=only_loopback)


@pytest.fixture
def visit(browser):
    """Opens a server's page. It may ask no other place for anything, and no script may fail."""
    pages, faults = [], []

    def visit(server, **device):
        pages.append(page := browser.new_page(**device))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda it: "Policy" in it.text and faults.append(it.text))
        page.on("request", lambda it: it.url.startswith(server.url) or faults.append(it.url))
        page.goto(server.url)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


def steer(page):
    """Holds the model to "<<<<", by a change to each request on its way. Returns those sent."""
    sent = []

    def change(route):
        sent.append(route.request.post_data_json)
        route.continue_(post_data=sent[-1] | {"logit_bias": {ord("<"): 100}, "max_tokens": 4})

    page.route("**/v1/**", change)
    return sent


def say(page, text):
    page.fill("#message", text)
    page.click("#send")


def figures(page, place):
    """The numbers that stand out there, by their labels. Sizes are in bytes."""
    units = {"MiB": 1 << 20, "GiB": 1 << 30, "tokens/s": 1}
    found = re.findall(r"(\w[\w ]*)\n([\d.,]+)\s(\S+)", page.inner_text(place))
    return {label: float(value.replace(",", "")) * units[unit] for label, value, unit in found}


def test_it_shows_memory_speeds_tiers_and_each_turn_with_its_miss(start, visit, tiny_model):
    server = start({"memory.limit": "2G"})
    talk = Talk(Tokenizer.from_file(str(tiny_model / "tokenizer.json")).compile())
    turns = [talk.say(server, 150), talk.say(server), talk.say(server)]
    talk.messages[2]["content"] += "1"
    turns.append(talk.say(server))
    page = visit(server)
    columns = page.locator("#turns li")
    expect(columns).to_have_count(4)
    for column, turn in zip(columns.all(), turns, strict=True):
        expect(column).to_have_attribute("title", f"reused {turn.reused}, read {turn.read}")
    reused, read = (
        columns.last.locator(it).bounding_box()["height"] for it in (".reused", ".read")
    )
    assert reused / read == pytest.approx(turns[-1].reused / turns[-1].read, rel=0.05)
    # The first turn is marked, but only the edit is a fault.
    expect(page.locator("#turns b")).to_have_text(["+", "1"])
    expect(page.locator("#turns .fault")).to_have_text(["1"])
    expect(page.locator("#misses li")).to_have_count(1)
    expect(page.locator("#misses li")).to_contain_text(f"history_edited: {turns[-1].detail}")

    health = server.health()
    timings = [it["timings"] for it in health["cache"]["recent_requests"]]
    total = {key: sum(it[key] for it in timings) for key in timings[0]}
    speeds = {
        "Prefill": 1000 * total["prompt_n"] / total["prompt_ms"],
        "Decode": 1000 * (total["predicted_n"] - len(turns)) / total["predicted_ms"],
    }
    assert figures(page, "#speeds") == pytest.approx(speeds, abs=0.51)
    expect(page.locator("#recent td:nth-child(2)")).to_have_text(
        [str(it.read) for it in turns[::-1]]
    )

    memory = figures(page, "#accounts")
    assert memory["Limit"] == 2 << 30
    assert memory["Planned"] == pytest.approx(health["memory"]["accounts"][0]["total"], rel=0.05)
    assert memory["In use"] == pytest.approx(health["memory"]["resident"], rel=0.2)
    page.click("summary")
    expect(page.locator("#parts").get_by_text("weights")).to_be_visible()
    expect(page.locator("#tiers")).to_contain_text("disk")


def test_a_long_read_shows_its_progress(start, visit, tmp_path):
    model = tiny_models.write_folder(tmp_path / "tiny", context=1 << 19)
    server = start({"plugin.cpu.threads": 1, "server.slots": 1, "use.tiers": []}, model)
    page = visit(server)
    reading = server.begin("POST", "/v1/completions", {"prompt": [50] * 500_000})
    expect(page.locator("#live")).to_contain_text("of 500,000")
    waiting = server.begin("POST", "/v1/completions", {"prompt": [51]})
    expect(page.locator("#live tr")).to_contain_text(["reading", "waiting"])
    done = page.locator("#live progress").first.get_attribute("value")
    expect(page.locator("#live progress").first).not_to_have_attribute("value", done)
    reading.close()
    waiting.close()
    expect(page.locator("#live")).to_have_text("None.")


def test_the_chat_box_takes_a_key_and_all_text_stays_text(start, visit, tmp_path):
    model = tiny_models.write_folder(tmp_path / MARKUP, context=512)
    server = start({"server.api_key": "open-sesame"}, model)
    page = visit(server)
    expect(page.locator("#status")).to_have_text("This server needs its API key.")
    page.fill("#key", "open-sesame")
    page.press("#key", "Enter")
    expect(page.locator("#models")).to_contain_text(MARKUP)
    steer(page)
    say(page, MARKUP)
    expect(page.locator("#messages .user")).to_have_text(MARKUP)
    expect(page.locator("#messages .assistant")).to_have_text("<<<<")
    expect(page.locator("#messages .costs")).to_contain_text("wrote 4 at")
    say(page, "More")
    expect(page.locator("#turns li")).to_have_count(2)
    expect(page.locator(".fault:visible")).to_have_count(0)
    say(page, "0" * 600)
    expect(page.locator("#messages .fault")).to_contain_text("prompt is too long")
    expect(page.locator("#message")).to_have_value("0" * 600)
    expect(page.locator("img, #injected")).to_have_count(0)


def test_enter_sends_unless_it_is_shifted_or_an_input_methods(tiny, visit):
    page = visit(tiny)
    sent = steer(page)
    page.click("#message")
    page.keyboard.press("Enter")
    page.keyboard.type("a")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("  b")
    for composing in ({"isComposing": True}, {"keyCode": 229}):
        page.dispatch_event("#message", "keydown", {"key": "Enter"} | composing)
    expect(page.locator("#message")).to_have_value("a\n  b")
    page.keyboard.press("Enter")
    expect(page.locator("#messages .assistant")).to_have_text("<<<<")
    assert [it["messages"] for it in sent] == [[{"role": "user", "content": "a\n  b"}]]
    assert page.inner_text("#messages .user") == "a\n  b"


def test_on_a_phone_nothing_is_too_wide_and_enter_breaks_the_line(start, visit, tmp_path):
    model = tiny_models.write_folder(tmp_path / ("long" * 30), context=512)
    page = visit(start(model=model), viewport={"width": 320, "height": 640}, has_touch=True)
    steer(page)
    page.fill("#message", "0" * 200)
    page.press("#message", "Enter")
    expect(page.locator("#message")).to_have_value("0" * 200 + "\n")
    page.click("#send")
    page.click("summary")
    expect(page.locator("#recent td")).to_have_count(5)
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def entry(page, name):
    return page.locator("#models label", has=page.get_by_text(name, exact=True))


def test_choosing_a_model_shows_it_and_a_message_loads_it(start, visit, tiny_model, tmp_path):
    odd = "a+b&c#d%41/é"
    sources = {"first": tiny_model, odd: tiny_model, "broken": tmp_path / MARKUP}
    settings = {f"models.{name}.source": str(it) for name, it in sources.items()}
    settings |= {f"models.{odd}.aliases": [MARKUP]}
    server = start(settings, None)
    page = visit(server)
    sent = steer(page)
    expect(page.locator("#models .state")).to_have_text(["unloaded", "unloaded", "failed"])
    expect(entry(page, "broken").locator(".fault")).to_contain_text("onerror")
    expect(page.locator("#accounts")).to_contain_text("In use")
    expect(page.locator("#speeds")).to_be_hidden()

    entry(page, odd).click()
    expect(page.locator("#facts")).to_contain_text(MARKUP)
    assert [it["loads"] for it in server.health()["models"]] == [0, 0, 0]
    say(page, "Hello")
    expect(page.locator("#messages .costs")).to_contain_text(f"{odd}: loaded in")
    expect(page.locator("#models .state")).to_have_text(["unloaded", "loaded", "failed"])
    expect(page.locator("#turns li")).to_have_count(1)

    # Another client's requests do not move the choice.
    for prompt in ("a", "b"):
        server.post("/v1/completions", model="first", prompt=prompt, max_tokens=1)
    expect(page.locator("#status")).to_have_text("2 of 3 models loaded")
    expect(page.locator("#name")).to_have_text(odd)
    expect(page.locator("#turns li")).to_have_count(1)
    entry(page, odd).locator("input").press("ArrowUp")
    expect(page.locator("#turns li")).to_have_count(2)
    expect(entry(page, "first").locator("input")).to_be_focused()

    entry(page, "broken").click()
    say(page, "Hello")
    expect(page.locator("#messages .fault")).to_contain_text("onerror")
    assert [it["model"] for it in sent] == [odd, "broken"]
    expect(page.locator("img, #injected")).to_have_count(0)


def test_an_embedder_has_no_turns_and_cannot_be_talked_to(tiny, visit):
    # What /health says of an embedder alone is a part of what it says of a chat model.
    health = {key: tiny.health()[key] for key in ("status", "owner", "models", "memory")}
    del health["memory"]["plan"]
    health["models"][0]["kind"] = "embedding"
    page = visit(tiny)
    page.route("**/health*", lambda it: it.fulfill(json=health))
    page.reload()
    expect(page.locator("#models")).to_contain_text("embedding")
    expect(page.locator("#hint")).to_contain_text("cannot chat")
    expect(page.locator("#message")).to_be_disabled()
    expect(page.locator("#speeds")).to_be_hidden()
    expect(page.locator("#accounts")).to_contain_text("In use")
