"""`reprise doctor`, on this machine and on the test's own servers."""

import re
import socket

import pytest

from support import tiny_models
from support.doctor import doctor, found, on_a_card
from support.server import run

KEY = "a-key-for-this-test"
NOTHING_KEPT = {"memory.cache": 0, "use.tiers": []}
CHAT = "/v1/chat/completions"


def test_a_sound_machine_passes_every_check(tiny_model, tmp_path):
    report = doctor(tmp_path, tiny_model, settings={"use.tiers": ["ram", "disk"]})
    passed = found(report, "ok")
    assert report["ok"] and set(found(report, "warning")) <= {"template"}
    assert set(passed) >= {"plugins", "devices", "memory", "conversation", "tiers", "template"}
    assert re.findall(r"(\w+) \(.*read it back", passed["tiers"]) == ["ram", "disk"]
    assert list(tmp_path.rglob("*.blob")) == []
    text = run(tmp_path, "doctor", tiny_model).stdout
    assert "ok       memory: weights " in text and text.endswith("No check failed.\n")


@pytest.mark.parametrize(
    ("settings", "check", "words"),
    [
        ({"memory.limt": "1G"}, "settings", "the nearest is memory.limit"),
        ({"memory.limit": "20M"}, "model", "over memory.limit of 20.0 MiB"),
        ({"memory.limit": "9000T"}, "model", "that this machine or cgroup has"),
        (on_a_card("64K"), "model", "over the 64.0 KiB of device card"),
        (NOTHING_KEPT, "conversation", "add a tier to use.tiers"),
        ({"memory.cache": 0, "plugin.disk.size": "64K"}, "conversation", "raise plugin.disk.size"),
        ({"plugin.disk.path": "a-file/pages"}, "tiers", "a-file/pages"),
        ({"server.host": "0.0.0.0"}, "address", "set server.api_key"),
    ],
)
def test_a_fault_fails_with_its_fix(tiny_model, tmp_path, settings, check, words):
    (tmp_path / "a-file").touch()
    assert words in found(doctor(tmp_path, tiny_model, settings=settings), "failure")[check]


@pytest.mark.parametrize(
    ("template", "words"),
    [
        (None, "no chat template"),
        ("{{ messages[-1].content }}", "leaves out a message"),
        ("{{ raise_exception('never') }}", "never"),
    ],
)
def test_a_template_that_cannot_chat_fails(tmp_path, template, words):
    model = tiny_models.write_folder(tmp_path / "model", chat_template=template)
    assert words in found(doctor(tmp_path, model), "failure")["template"]


def test_what_the_start_warns_of_is_a_finding_and_no_failure(tiny_model, tmp_path):
    (tmp_path / "junk.so").write_text("junk")
    settings = {"memory.limit": "80%", "plugin.ram.size": "1M", "plugins.path": "."}
    report = doctor(tmp_path, tiny_model, settings=settings)
    assert report["ok"]
    for words in ("is 80% of the", "plugin.ram.size has no effect", "junk.so"):
        assert words in found(report, "warning")["start"]


def test_it_leaves_what_the_tiers_hold(start, tiny_model, tmp_path):
    folder = {"plugin.disk.path": str(tmp_path / "pages")}
    server = start(folder)
    server.post("/v1/completions", prompt=[7] * 500, max_tokens=1)
    server.stop()
    held = sorted((tmp_path / "pages").rglob("*"))
    assert len(held) > 1
    doctor(tmp_path, tiny_model, settings=folder | {"plugin.disk.size": "1K"})
    assert sorted((tmp_path / "pages").rglob("*")) == held


def converse(server, turns, system=lambda turn: "Be brief.", headers=None):
    messages = []
    for turn in range(turns):
        messages.append({"role": "user", "content": f"{turn}" * 30})
        whole = [{"role": "system", "content": system(turn)}, *messages]
        reply = server.request("POST", CHAT, {"messages": whole, "max_tokens": 1}, headers)
        messages.append(reply.json()["choices"][0]["message"])


@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_a_server_that_reuses_passes_once_it_gets_the_key(start, tmp_path, architecture):
    model = tiny_models.write_folder(tmp_path / "model", architecture)
    server = start({"server.api_key": KEY}, model)
    converse(server, 4, headers={"x-api-key": KEY})
    for wrong in ([], ["--api-key", "another"]):
        report = doctor(tmp_path, "--url", server.url, *wrong)
        assert "--api-key" in found(report, "failure")["server"]
    for right in (["--api-key", KEY], [f"--set=server.api_key={KEY}"]):
        report = doctor(tmp_path, "--url", f"{server.url}/v1", *right)
        assert {it["status"] for it in report["findings"]} == {"ok"}
        assert set(found(report, "ok")) == {"server", "memory", "tiers", "reuse", "trial"}
        assert KEY not in str(report)


def test_a_server_that_keeps_nothing_fails_even_before_its_first_request(start, tmp_path):
    server = start(NOTHING_KEPT)
    assert set(found(doctor(tmp_path, "--url", server.url), "failure")) == {"trial"}
    converse(server, 3)
    assert "memory.cache" in found(doctor(tmp_path, "--url", server.url), "failure")["reuse"]


def test_a_client_that_edits_its_prompt_fails_until_it_stops(start, tmp_path):
    server = start()
    converse(server, 5, system=lambda turn: f"{turn} o'clock.")
    fault = found(doctor(tmp_path, "--url", server.url), "failure")["reuse"]
    assert "history_edited" in fault and "system" in fault and "changing text" in fault
    for number in range(32):
        server.post("/v1/completions", prompt=[number], max_tokens=1)
    assert doctor(tmp_path, "--url", server.url)["ok"]


def test_a_server_whose_tier_fails_fails_until_it_is_repaired(start, tmp_path):
    (tmp_path / "a-file").touch()
    server = start({"plugin.disk.path": str(tmp_path / "a-file/pages")})
    assert "disk has failed" in found(doctor(tmp_path, "--url", server.url), "failure")["tiers"]
    (tmp_path / "a-file").unlink()
    assert "works now" in found(doctor(tmp_path, "--url", server.url), "warning")["tiers"]


def test_no_server_is_a_failure(tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        report = doctor(tmp_path, "--url", f"http://127.0.0.1:{ours.getsockname()[1]}")
    assert "check --url" in found(report, "failure")["server"]
