"""`reprise list`. It is always pointed at a port of the test's own."""

import json
import shutil
import socket

import pytest

from support import tiny_models
from support.command import succeed
from support.listing_server import entry, listing_server

MAIN, OLD = "a" * 40, "b" * 40


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def snapshot(hub, repository, commit=MAIN):
    folder = hub / f"models--{repository.replace('/', '--')}"
    (folder / "refs").mkdir(parents=True, exist_ok=True)
    (folder / "refs/main").write_text(MAIN)
    return folder / "snapshots" / commit


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    hub = tmp_path_factory.mktemp("hub")
    folder = tiny_models.write_folder(snapshot(hub, "acme/folder"))
    gguf = tiny_models.write_gguf(snapshot(hub, "acme/gguf") / "m-Q8_0.gguf")
    for name in ("m-UD-Q4_K_XL.gguf", "plain.gguf", "mmproj-x-F16.gguf", "cut-00001-of-00002.gguf"):
        shutil.copy(gguf, gguf.with_name(name))
    old = snapshot(hub, "acme/gguf", OLD)
    old.mkdir()
    (old / gguf.name).symlink_to(gguf)
    shutil.copy(gguf, old / "m.Q2_K.gguf")
    shutil.copytree(folder, snapshot(hub, "acme/partial"))
    (snapshot(hub, "acme/partial") / "model.safetensors").unlink()
    shutil.copytree(folder, snapshot(hub, "acme/foreign"))
    (snapshot(hub, "acme/foreign") / "config.json").write_text('{"model_type": "whisper"}')
    return hub


def listed(hub, *arguments):
    report = json.loads(succeed("list", "--json", *arguments, env={"HF_HUB_CACHE": hub}).stdout)
    return {model["name"]: model for model in report["models"]}, report


def test_the_hubs_models_have_sizes_and_names_that_find_them(hub, closed_port):
    models, report = listed(hub, f"--set=server.port={closed_port}")
    files = [":Q8_0", ":UD-Q4_K_XL", ":plain.gguf", f"@{OLD}:Q2_K"]
    assert list(models) == ["acme/folder", *(f"acme/gguf{it}" for it in files)]
    for name, model in models.items():
        assert succeed("pull", name, env={"HF_HUB_CACHE": hub}).stdout.strip() == model["path"]
        assert model["state"] is None
    size = sum(file.stat().st_size for file in snapshot(hub, "acme/folder").iterdir())
    assert models["acme/folder"]["bytes"] == size
    assert [(it["name"], "whisper" in it["error"]) for it in report["left_out"]] == [
        ("acme/foreign", True)
    ]
    assert report["server"]["url"].endswith(f":{closed_port}") and report["server"]["error"]


def test_nothing_here_and_no_server_is_no_error(tmp_path, closed_port):
    url = f"http://127.0.0.1:{closed_port}"
    text = succeed("list", "--url", url, env={"HF_HUB_CACHE": tmp_path / "absent"}).stdout
    assert "reprise pull" in text and "No server" in text


def test_a_profiles_models_and_which_one_its_server_has_loaded(hub, start, tiny_model, tmp_path):
    profile = tmp_path / "mine.toml"
    tables = f'[server]\napi_key = "sesame"\n[models.own]\nsource = "{tiny_model}"\n'
    profile.write_text(tables + '[models.small]\nsource = "acme/gguf:q8_0"\n')
    server = start(
        model="small", environment={"REPRISE_PROFILE": str(profile), "HF_HUB_CACHE": str(hub)}
    )
    address = ["--set=server.host=0.0.0.0", f"--set=server.port={server.url.rpartition(':')[2]}"]
    models, _ = listed(hub, "--profile", profile, *address, "--set=models.far.source=acme/far")
    assert [(name, it["state"], bool(it["bytes"])) for name, it in models.items()][:4] == [
        ("own", None, True),
        ("small", "loaded", True),
        ("far", None, False),
        ("acme/folder", None, True),
    ]
    assert "acme/gguf:Q8_0" not in models
    assert "--api-key" in listed(hub, "--url", server.url)[1]["server"]["error"]


def test_a_servers_other_models_are_listed_too(hub, tiny_model):
    models = [
        entry("by-path", source=str(tiny_model), state="loading"),
        entry("far\x1b[2J", source="/elsewhere/m.gguf"),
        entry("acme/gguf", source=str(snapshot(hub, "acme/gguf") / "m-Q8_0.gguf"), state="loaded"),
    ]
    with listing_server(*models) as server:
        found, _ = listed(hub, "--url", server.url)
        text = succeed("list", "--url", server.url, env={"HF_HUB_CACHE": hub}).stdout
    states = {name: model["state"] for name, model in found.items() if model["state"]}
    assert states == {
        "acme/gguf:Q8_0": "loaded",
        str(tiny_model): "loading",
        "far\x1b[2J": "unloaded",
    }
    assert found[str(tiny_model)]["bytes"] == (tiny_model / "model.safetensors").stat().st_size
    [row] = (row.split() for row in text.splitlines() if row.startswith("acme/gguf:Q8_0"))
    assert row[3:] == ["loaded", "served", "as", "acme/gguf"] and "\x1b" not in text
