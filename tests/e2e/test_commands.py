"""The command line, `reprise config`, `reprise plugins` and the run script."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from support.command import build_folder, refuse, succeed

ROOT = Path(__file__).parents[2]


@pytest.fixture
def samples():
    return f"--set=plugins.path={build_folder() / 'tests/plugins/samples'}"


def plugins(*arguments, **options):
    report = json.loads(succeed("plugins", "--json", *arguments, **options).stdout)
    return {plugin["name"]: plugin for plugin in report["plugins"]}, report["skipped"]


def test_version_and_help():
    assert re.fullmatch(r"reprise \d+\.\d+\.\d+\n", succeed("--version").stdout)
    for command in ["serve", "chat", "bench", "cache ls", "pull", "config", "plugins", "doctor"]:
        assert command.split()[0] in succeed("--help").stdout
        assert "--profile" in succeed(*command.split(), "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["sevre"], "sevre"),
        (["config", "--nope"], "--nope"),
        (["serve", "--port", "x"], "--port"),
        (["serve", "--port", "70000"], "--port: server.port"),
        (["bench", "--depth", "0,-1"], "--depth"),
        (["chat", "--temperature", "nan"], "--temperature"),
        (["config", "--profile", "absent"], "absent"),
        (["config", "--set", "use.backend=absent"], "--set: use.backend"),
        (["pull", "absent\x1b[2J\n.gguf"], "absent\\x1b[2J\\x0a.gguf: No such file"),
    ],
)
def test_a_bad_command_line_gets_one_line(arguments, named):
    assert named in refuse(*arguments)


def test_config_gives_values_and_origins(tmp_path):
    (tmp_path / "mine.toml").write_text('[memory]\nlimit = "1.5G"\n')
    arguments = ["config", "--profile", "mine.toml", "--set", "server.slots=2", "acme/tiny"]
    options = {"cwd": tmp_path, "env": {"REPRISE_SERVER_QUEUE": 3}}
    report = json.loads(succeed(*arguments, "--json", **options).stdout)
    assert report["memory.limit"] == {"value": 3 << 29, "origin": f"{tmp_path}/mine.toml:2"}
    assert report["server.slots"] == {"value": 2, "origin": "--set"}
    assert report["server.queue"] == {"value": 3, "origin": "REPRISE_SERVER_QUEUE"}
    assert report["model.source"] == {"value": ["acme/tiny"], "origin": "MODEL"}
    assert tomllib.loads(succeed(*arguments, **options).stdout)["memory"]["limit"] == "1.5 GiB"


def test_every_core_key_is_documented():
    manual = (ROOT / "docs/settings.md").read_text()
    keys = json.loads(succeed("config", "--json").stdout)
    assert [key for key in keys if not key.startswith("plugin.") and f"`{key}`" not in manual] == []


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_config_hides_the_key(form):
    env = {"REPRISE_SERVER_API_KEY": "sesame", "REPRISE_LOG_LEVEL": "debug"}
    result = succeed("config", *form, env=env)
    assert "(hidden)" in result.stdout
    assert "sesame" not in result.stdout + result.stderr


def test_options_without_effect_are_warned_of_and_only_the_chosen_plugin_is_probed(samples):
    keys = ["use.backend=sample", "plugin.absent.x=1"]
    keys += ["plugin.sample.ratio=1", "plugin.sample_two.ratio=1"]
    log = succeed("config", samples, *(f"--set={key}" for key in keys)).stderr
    assert re.findall(r"(\S+) has no effect", log) == ["plugin.absent.x", "plugin.sample_two.ratio"]
    assert re.findall(r"(\w+): probed", log) == ["sample"]


def test_plugins_lists_options_and_verdicts(samples):
    arguments = [samples, "--set", "plugin.sample_two.usable=false"]
    found, skipped = plugins(*arguments)
    assert skipped == []
    assert found["cpu"]["usable"] and found["cpu"]["interfaces"] == ["reprise.backend/1"]
    assert "llama" in found["llama"]["architectures"]
    assert not found["sample_two"]["usable"]
    options = {option["name"]: option for option in found["sample"]["options"]}
    assert options["colour"]["choices"] == ["red", "blue"]
    assert options["pool_size"]["value"] == 1024
    text = succeed("plugins", *arguments).stdout
    assert "NOT USABLE: sample_two has no device" in text
    assert 'plugin.sample.colour = "red"  (red | blue)' in text


def test_the_working_directory_is_searched_only_when_named(tmp_path):
    shutil.copy(build_folder() / "tests/plugins/samples/sample.so", tmp_path)
    (tmp_path / "junk.so").write_text("junk")
    found, skipped = plugins("--set", "plugins.path=", cwd=tmp_path)
    assert "sample" not in found and skipped == []
    found, skipped = plugins("--set", "plugins.path=.", cwd=tmp_path)
    assert "sample" in found
    assert [Path(entry["file"]).name for entry in skipped] == ["junk.so"]


def test_a_link_to_the_program_finds_its_parts(tmp_path):
    (tmp_path / "link").symlink_to(build_folder() / "bin/reprise")
    assert "cpu" in plugins(executable=tmp_path / "link")[0]


def test_run_refuses_an_unknown_option_before_any_work(tmp_path):
    command = [ROOT / "run", "test", "--ful"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == 'run: test does not take "--ful"; see ./run help\n'
