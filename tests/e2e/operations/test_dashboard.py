"""The dashboard, in headless Chromium."""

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
    page, faults = browser.new_page(), []

    def visit(server):
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda it: "Policy" in it.text and faults.append(it.text))
        page.on("request", lambda it: it.url.startswith(server.url) or faults.append(it.url))
        page.goto(server.url)
        return page

    yield visit
    page.close()
    assert not faults


def test_it_shows_memory_tiers_and_each_turn_with_its_miss(start, visit, tiny_model):
    server = start()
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
    expect(page.locator("#misses li")).to_contain_text(
        ["new_conversation", f"history_edited: {turns[-1].detail}"]
    )
    expect(page.locator("#accounts")).to_contain_text("weights")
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
    expect(page.locator("#status")).to_contain_text(MARKUP)

    def say(text):
        page.fill("#message", text)
        page.click("#send")

    # The model is held to the letter "<", by a change to the request on its way.
    steer = {"logit_bias": {str(ord("<")): 100}, "max_tokens": 4}
    page.route("**/v1/**", lambda it: it.continue_(post_data=it.request.post_data_json | steer))
    say(MARKUP)
    expect(page.locator("#messages .user")).to_have_text(MARKUP)
    expect(page.locator("#messages .assistant")).to_have_text("<<<<")
    say("More")
    expect(page.locator("#turns li")).to_have_count(2)
    expect(page.locator("#misses li")).to_have_count(1)
    say("0" * 600)
    expect(page.locator("#messages .fault")).to_contain_text("prompt is too long")
    expect(page.locator("#message")).to_have_value("0" * 600)
    expect(page.locator("img, #injected")).to_have_count(0)
