"""`reprise pull` against a hub on loopback, with huggingface_hub as the other user of the cache."""

import json
import os
import pty
import random
import re
import tempfile
import threading
import time
from pathlib import Path

import huggingface_hub
import pytest

from support import tiny_models
from support.command import finish, refuse, start, succeed
from support.gguf_files import Contents
from support.mock_hub import REPOSITORY, MockHub, digest

WEIGHTS = "model.safetensors"
DATA = random.Random(0).randbytes(1 << 20)
with tempfile.TemporaryDirectory() as _folder:
    tiny_models.write_gguf(tiny_models.write_folder(_folder) / "m.gguf")
    CONFIG, TOKENIZER, GGUF = (
        Path(_folder, name).read_bytes() for name in ("config.json", "tokenizer.json", "m.gguf")
    )
NEEDED = {
    "config.json": CONFIG,
    "tokenizer.json": TOKENIZER,
    "tokenizer_config.json": b"",
    "chat_template.jinja": b"{{ messages }}",
    "additional_chat_templates/tool_use.jinja": b"{{ tools }}",
    WEIGHTS: DATA,
}


@pytest.fixture
def hub():
    mock = MockHub(NEEDED | {"README.md": b"hello", "pytorch_model.bin": b"pickle"})
    yield mock
    mock.close()


@pytest.fixture
def env(hub, tmp_path):
    return {"HF_ENDPOINT": hub.url + "/", "HF_HOME": tmp_path / "home"}


def pull(env, source=REPOSITORY):
    return Path(succeed("pull", source, env=env).stdout.strip())


def offline(env):
    return env | {"HF_HUB_OFFLINE": "1"}


def contents(folder):
    files = [file for file in folder.rglob("*") if not file.is_dir()]
    return {str(file.relative_to(folder)): file.read_bytes() for file in files}


def partial(env):
    blobs = env["HF_HOME"] / "hub/models--acme--tiny/blobs"
    blobs.mkdir(parents=True, exist_ok=True)
    return blobs / f"{digest(WEIGHTS, DATA)}.incomplete"


def ranges(hub):
    return [request.range for request in hub.requests if request.server == "storage"]


def their_download(hub, env, **options):
    cache = env["HF_HOME"] / "hub"
    options |= {"cache_dir": cache, "endpoint": hub.url, "token": False}
    return Path(huggingface_hub.snapshot_download(REPOSITORY, **options))


def shard(hub, names):
    del hub.files[WEIGHTS]
    index = {"weight_map": {f"tensor{i}": name for i, name in enumerate(names)}}
    hub.files[WEIGHTS + ".index.json"] = json.dumps(index).encode()


def test_only_what_is_needed_comes_and_huggingface_hub_finds_it(hub, env):
    folder = pull(env)
    assert contents(folder) == NEEDED
    assert their_download(hub, env, local_files_only=True) == folder
    scan = huggingface_hub.scan_cache_dir(env["HF_HOME"] / "hub")
    assert not scan.warnings and scan.size_on_disk == sum(map(len, NEEDED.values()))
    hub.requests.clear()
    their_download(hub, env, allow_patterns=list(NEEDED))
    assert hub.downloads() == []


def test_half_a_download_by_huggingface_hub_is_completed(hub, env):
    folder = their_download(hub, env, allow_patterns=["*.json", WEIGHTS])
    assert "not whole" in refuse("pull", REPOSITORY, env=offline(env))
    hub.requests.clear()
    assert pull(env) == folder
    assert hub.downloads() == ["chat_template.jinja", "additional_chat_templates/tool_use.jinja"]


def test_of_a_list_what_is_here_wins_and_else_what_the_hub_gives(hub, env, tmp_path):
    sources = f"--set=model.source=['absent.gguf', 'acme/absent', '{REPOSITORY}']"
    result = succeed("pull", sources, "--json", env=env)
    assert json.loads(result.stdout)["name"] == REPOSITORY
    assert "passing over acme/absent: the hub answered 404" in result.stderr
    hub.requests.clear()
    assert "(cached)" in succeed("pull", sources, env=offline(env)).stderr
    result = succeed(
        "pull", f"--set=model.source=['acme/absent', '{tmp_path}/']", "--json", env=env
    )
    assert json.loads(result.stdout)["name"] == tmp_path.name
    assert hub.requests == []


@pytest.mark.parametrize("command", ["serve", "chat", "bench"])
def test_a_cached_model_is_opened_without_the_network(hub, env, command):
    pull(env)
    hub.requests.clear()
    # These weights are noise, so the start ends where they are opened.
    assert WEIGHTS in refuse(command, REPOSITORY, "--set=server.port=0", env=env)
    assert hub.requests == []


@pytest.mark.parametrize("place", ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "file"])
def test_the_token_goes_to_the_hub_alone(hub, env, place):
    hub.token = "hf_sesame"
    assert "set HF_TOKEN" in refuse("pull", REPOSITORY, env=env)
    if place == "file":
        env["HF_HOME"].mkdir()
        (env["HF_HOME"] / "token").write_bytes(b"hf_sesame\r\n")
    else:
        env[place] = hub.token
    assert "sesame" not in succeed("pull", REPOSITORY, "--set=log.level=debug", env=env).stderr
    assert [r.authorization for r in hub.requests if r.server == "storage"] == [None]


@pytest.mark.parametrize(
    ("faults", "asked"),
    [
        (["cut"] * 5, [None] + [f"bytes={len(DATA) - (len(DATA) >> n)}-" for n in range(1, 6)]),
        (["cut", "no range"], [None, f"bytes={len(DATA) // 2}-"]),
        ([503, 429], [None] * 3),
        ([403], [None] * 2),
    ],
)
def test_a_transfer_outlasts_faults(hub, env, faults, asked):
    hub.faults[WEIGHTS] = list(faults)
    assert contents(pull(env)) == NEEDED
    assert ranges(hub) == asked


def test_a_failed_download_is_not_taken_for_whole_and_is_resumed(hub, env):
    hub.faults[WEIGHTS] = ["cut"] + [500] * 3
    assert "answered 500" in refuse("pull", REPOSITORY, env=env)
    assert "not whole" in refuse("pull", REPOSITORY, env=offline(env))
    hub.requests.clear()
    assert contents(pull(env)) == NEEDED
    assert ranges(hub) == [f"bytes={len(DATA) // 2}-"]


@pytest.mark.parametrize("length", [1000, len(DATA), len(DATA) + 1])
def test_a_bad_leftover_is_replaced(env, length):
    partial(env).write_bytes(bytes(length))
    assert contents(pull(env)) == NEEDED


@pytest.mark.parametrize("name", ["config.json", WEIGHTS])
@pytest.mark.parametrize(("fault", "reason"), [("flip", "wrong checksum"), ("long", "longer")])
def test_wrong_bytes_are_never_kept(hub, env, name, fault, reason):
    hub.faults[name] = [fault]
    assert reason in refuse("pull", REPOSITORY, env=env)
    assert not list(env["HF_HOME"].rglob(digest(name, NEEDED[name])))
    assert contents(pull(env)) == NEEDED


def test_pull_repairs_and_updates(hub, env):
    old = pull(env)
    (old / WEIGHTS).write_bytes(DATA[::-1])
    assert contents(pull(env)) == NEEDED
    hub.commit, hub.files["config.json"] = "b" * 40, CONFIG + b" "
    hub.faults["config.json"] = [404]
    assert "cannot check or update" in refuse("pull", REPOSITORY, env=env)
    assert pull(offline(env)) == old
    hub.requests.clear()
    assert pull(env) == pull(offline(env)) != old
    assert hub.downloads() == ["config.json"]
    assert pull(offline(env), f"{REPOSITORY}@{old.name}") == old


def test_a_lost_tokenizer_is_missed(env):
    (pull(env) / "tokenizer.json").unlink()
    assert "not whole" in refuse("pull", REPOSITORY, env=offline(env))


def test_all_shards_are_needed(hub, env):
    shard(hub, ["a.safetensors", "b.safetensors"])
    hub.files |= {"a.safetensors": b"a", "b.safetensors": b"b", "consolidated.safetensors": b"ab"}
    folder = pull(env)
    assert sorted(f.name for f in folder.glob("*.safetensors")) == [
        "a.safetensors",
        "b.safetensors",
    ]
    (folder / "b.safetensors").resolve().unlink()
    assert "not whole" in refuse("pull", REPOSITORY, env=offline(env))


@pytest.mark.parametrize("where", ["shard", "commit", "digest"])
def test_the_hub_cannot_choose_a_path(hub, env, tmp_path, where):
    outside = "../../../../outside"
    if where == "shard":
        shard(hub, [f"../{outside}"])
        hub.files[f"../{outside}"] = b"x"
    elif where == "commit":
        hub.commit = outside
    else:
        hub.edit_entry = lambda entry: entry | {"oid": outside}
    reason = {"shard": "it lacks", "commit": "names no commit", "digest": "no checksum"}[where]
    assert reason in refuse("pull", REPOSITORY, env=env)
    assert not list(tmp_path.rglob("outside*"))


def test_an_incomplete_folder_is_refused_before_any_download(hub, env):
    del hub.files["config.json"]
    assert "config.json" in refuse("pull", REPOSITORY, env=env)
    del hub.files[WEIGHTS]
    assert "no model.safetensors" in refuse("pull", REPOSITORY, env=env)
    assert hub.downloads() == []


def test_one_gguf_file_is_chosen(hub, env):
    names = ["m-BF16", "m-F16", "m-Q4_K_M", "m-Q8_0", "mmproj-F16", "m-Q6_K-00001-of-00002"]
    hub.files = {f"{name}.gguf": GGUF + name.encode() for name in names}
    assert pull(env).name == "m-Q4_K_M.gguf"
    assert hub.downloads() == ["mmproj-F16.gguf", "m-Q4_K_M.gguf"]
    assert pull(env, f"{REPOSITORY}:f16").name == "m-F16.gguf"
    assert pull(env, f"{REPOSITORY}:m-Q8_0.gguf") == pull(offline(env), f"{REPOSITORY}:Q8_0")
    assert "one of m-BF16.gguf, m-F16.gguf" in refuse("pull", f"{REPOSITORY}:Q5_K", env=env)
    assert "m-Q6_K-00002-of-00002.gguf" in refuse("pull", f"{REPOSITORY}:Q6_K", env=env)


@pytest.mark.parametrize("folder", ["", "IQ4_XS/"])
def test_a_split_file_comes_whole_and_with_its_projector(folder, hub, env, tmp_path):
    parts = [f"{folder}m-IQ4_XS-0000{part}-of-00003.gguf" for part in (1, 2, 3)]
    contents = Contents(tiny_models.write_gguf(tmp_path / "whole.gguf"))
    contents.write(tmp_path / "m-IQ4_XS.gguf", split_max_tensors=len(contents.tensors) // 3 + 1)
    others = ["m-Q8_0.gguf", "mmproj-m-BF16.gguf", "mmproj-other-f16.gguf"]
    hub.files = {name: name.encode() for name in [*others, "mmproj-m-f16.gguf"]}
    hub.files |= {name: (tmp_path / name.removeprefix(folder)).read_bytes() for name in parts}
    first = pull(env, f"{REPOSITORY}:IQ4_XS")
    assert first.read_bytes() == hub.files[parts[0]]
    assert sorted(hub.downloads()) == [*parts, "mmproj-m-f16.gguf"]
    assert pull(offline(env), f"{REPOSITORY}:IQ4_XS") == first
    first.with_name(parts[2].removeprefix(folder)).unlink()
    assert "not whole" in refuse("pull", f"{REPOSITORY}:IQ4_XS", env=offline(env))


def test_sidecars_and_other_mixes_are_not_taken_for_the_model(hub, env):
    models = ["m-MTP-BF16", "m-Q8_0", "m-Q4_K_M", "m-UD-Q4_K_M", "m-UD-Q5_K_XL"]
    sidecars = [
        f"{kind}-m-{weights}"
        for kind in ("mtp", "dflash", "eagle3", "dspark")
        for weights in ("Q4_0", "Q8_0", "BF16")
    ]
    hub.files = {f"{name}.gguf": GGUF + name.encode() for name in models + sidecars}
    assert pull(env).name == "m-Q4_K_M.gguf"
    for tag, name in zip(["BF16", "Q8_0", "Q4_K_M", "UD-Q4_K_M", "Q5_K_XL"], models, strict=True):
        assert pull(env, f"{REPOSITORY}:{tag}").name == f"{name}.gguf"
    refusal = refuse("pull", f"{REPOSITORY}:Q4_0", env=env)
    assert "no single GGUF file matches Q4_0" in refusal and "mtp-" not in refusal
    assert sorted(hub.downloads()) == sorted(f"{name}.gguf" for name in models)


def test_a_rate_limit_is_waited_out(hub, env):
    limits = [
        {"RateLimit": '"api";r=7;t=250'},
        {"RateLimit": '"api"; r=0; t=1', "Retry-After": "9"},
    ]
    hub.faults["api"] = [(429, headers) for headers in limits]
    started = time.monotonic()
    log = succeed("pull", REPOSITORY, env=env).stderr
    assert re.findall(r"retrying in (\S+) s", log) == ["0.25", "2"]
    assert time.monotonic() - started > 2


@pytest.mark.parametrize(
    ("where", "faults"),
    [
        ("api", [429] * 4),
        ("api", [400]),
        ("m-Q8_0.gguf", [503] * 4),
        ("m-Q8_0.gguf", [404]),
        ("checksum", []),
    ],
)
def test_a_passing_failure_does_not_change_the_model(hub, env, where, faults):
    hub.files = {"m-Q8_0.gguf": GGUF, "m-F16.gguf": GGUF + b" "}
    hub.faults[where] = list(faults)
    sources = f"--set=model.source=['{REPOSITORY}:Q8_0', '{REPOSITORY}:F16']"
    if where == "checksum":
        hub.edit_entry = lambda entry: entry | {"lfs": {"oid": "0" * 64}}
    assert "Q8_0" in refuse("pull", sources, env=env)
    assert "m-F16.gguf" not in hub.downloads()
    hub.edit_entry = lambda entry: entry
    assert pull(env, sources).name == "m-Q8_0.gguf"


def test_an_expired_token_is_not_needed_for_a_public_model(hub, env):
    env["HF_TOKEN"] = "hf_expired"
    result = succeed("pull", REPOSITORY, env=env)
    assert result.stderr.count("rejects the token") == 1
    assert sum(request.authorization is not None for request in hub.requests) == 1
    hub.token = "hf_sesame"
    assert "may have expired" in refuse("pull", REPOSITORY, env=env)


@pytest.mark.parametrize("address", ["hf.co/", "huggingface.co/", "https://huggingface.co/"])
def test_an_id_may_have_the_address_of_the_hub(env, address):
    assert pull(env, address + REPOSITORY) == pull(offline(env))


def test_a_revision_may_have_slashes(hub, env):
    source = f"{REPOSITORY}@refs/pr/1"
    folder = pull(env, source)
    assert hub.requests[0].path.endswith("/revision/refs%2Fpr%2F1")
    assert pull(offline(env), source) == folder
    assert their_download(hub, env, revision="refs/pr/1", local_files_only=True) == folder
    assert "hub id" in refuse("pull", f"{REPOSITORY}@refs/../../x", env=env)


def test_a_large_file_comes_in_ranges(hub, env):
    hub.largest_reply = piece = 256 << 20
    hub.files[WEIGHTS] = bytes(piece) + DATA
    weights = pull(env) / WEIGHTS
    assert ranges(hub) == [f"bytes=0-{piece - 1}", f"bytes={piece}-{piece + len(DATA) - 1}"]
    assert weights.read_bytes() == hub.files[WEIGHTS]
    weights.resolve().unlink()


def test_two_programs_download_a_file_once(hub, env):
    reached, release = threading.Event(), threading.Event()
    hub.faults[WEIGHTS] = [lambda: (reached.set(), release.wait(60))]
    first = start("pull", REPOSITORY, env=env)
    assert reached.wait(60)
    second = start("pull", REPOSITORY, env=env)
    waited = any("waiting for another program" in line for line in second.stderr)
    release.set()
    assert (waited, finish(first).returncode, finish(second).returncode) == (True, 0, 0)
    assert ranges(hub) == [None]


def test_the_cache_is_where_the_variables_say(env, tmp_path):
    assert tmp_path / "own" in pull(env | {"HF_HUB_CACHE": tmp_path / "own"}).parents
    default = env | {"HF_HOME": "", "XDG_CACHE_HOME": "", "HOME": tmp_path}
    assert tmp_path / ".cache/huggingface/hub" in pull(default).parents
    (tmp_path / "file").touch()
    assert "set HF_HOME" in refuse("pull", REPOSITORY, env=env | {"HF_HOME": tmp_path / "file"})


def test_progress_is_a_bar_only_on_a_terminal(env, tmp_path):
    log = succeed("pull", REPOSITORY, env=env).stderr
    assert "100% of 1.0 MiB" in log and "\x1b" not in log
    ours, theirs = pty.openpty()
    succeed("pull", REPOSITORY, env=env | {"HF_HOME": tmp_path / "other"}, stderr=theirs)
    os.set_blocking(ours, False)
    assert b"####] 100% of 1.0 MiB" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
