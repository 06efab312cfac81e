"""`reprise launch`, with stand-ins for the clients. tests/agents has the real ones."""

import json
import subprocess
import sys
import tomllib

import pytest

from support.listing_server import entry, listing_server
from support.server import PATIENCE, program, run

STAND_IN = f"""#!{sys.executable}
import json, os, sys
print(json.dumps([sys.argv[1:], dict(os.environ)]))
sys.exit(7)
"""


@pytest.fixture
def launch(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "home").mkdir()
    for name in ("claude", "codex", "opencode"):
        (tmp_path / "bin" / name).write_text(STAND_IN)
        (tmp_path / "bin" / name).chmod(0o755)

    def launch(*command):
        environment = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path / "home"), "OWN": "1"}
        result = subprocess.run(
            command, env=environment, cwd=tmp_path / "home", capture_output=True, timeout=PATIENCE
        )
        assert result.returncode == 7, result.stderr
        assert not list((tmp_path / "home").iterdir())
        arguments, variables = json.loads(result.stdout)
        assert variables["OWN"] == "1"
        return arguments, variables

    return launch


def test_claude(start_scripted, launch):
    server, _ = start_scripted({"server.api_key": "secret"})
    options = ["--url", server.url + "/v1/", "--api-key", "secret"]
    arguments, variables = launch(program(), "launch", "claude", *options, "--", "-p", "Hi")
    assert (arguments[0], arguments[2:]) == ("--settings", ["-p", "Hi"])
    settings = json.loads(arguments[1])["env"]
    assert settings.items() <= variables.items() and "secret" not in arguments[1]
    assert variables["ANTHROPIC_AUTH_TOKEN"] == "secret"
    assert settings["ANTHROPIC_BASE_URL"] == server.url
    assert settings["ANTHROPIC_MODEL"] == settings["ANTHROPIC_DEFAULT_HAIKU_MODEL"] == "tiny"
    assert settings["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "16384"


def test_codex(server, launch):
    arguments, variables = launch(program(), "launch", "codex", "--url", server.url, "exec")
    assert set(arguments[::2]) == {"-c", "exec"}
    config = tomllib.loads("\n".join(arguments[1::2]))
    provider = config["model_providers"][config["model_provider"]]
    assert (config["model"], config["model_context_window"]) == ("tiny", 16384)
    assert provider["base_url"] == server.url + "/v1" and variables[provider["env_key"]]


def test_opencode(server, launch):
    _, variables = launch(program(), "launch", "opencode", "--url", server.url)
    config = json.loads(variables["OPENCODE_CONFIG_CONTENT"])
    provider = config["provider"]["reprise"]
    assert config["model"] == config["small_model"] == "reprise/tiny"
    assert provider["options"]["baseURL"] == server.url + "/v1"
    assert provider["models"]["tiny"]["limit"] == {"context": 16384, "output": 2048}


@pytest.fixture
def several():
    with listing_server(
        entry("vectors", "embedding"),
        entry("broken", state="failed"),
        entry("coder", aliases=["claude-*"]),
        entry("quick", aliases=["claude-haiku*"], context_length=8192),
    ) as server:
        yield server


def test_background_work_gets_the_small_model(several, launch):
    options = ["--url", several.url, "--small-model", "quick"]
    _, variables = launch(program(), "launch", "claude", *options)
    models = {name: value for name, value in variables.items() if name.endswith("_MODEL")}
    small = [models.pop(f"ANTHROPIC_{it}_MODEL") for it in ("DEFAULT_HAIKU", "SMALL_FAST")]
    assert (set(small), set(models.values())) == ({"quick"}, {"coder"})

    config = tomllib.loads("\n".join(launch(program(), "launch", "codex", *options)[0][1::2]))
    assert config["model"] == "coder"
    assert config["memories"] == {"extract_model": "quick", "consolidation_model": "quick"}

    _, variables = launch(program(), "launch", "opencode", *options)
    config = json.loads(variables["OPENCODE_CONFIG_CONTENT"])
    assert (config["model"], config["small_model"]) == ("reprise/coder", "reprise/quick")
    listed = config["provider"]["reprise"]["models"]
    assert [listed[name]["limit"]["context"] for name in ("coder", "quick")] == [65536, 8192]


@pytest.mark.parametrize(
    ("name", "model"), [("quick", "quick"), ("claude-opus", "coder"), ("claude-haiku", "quick")]
)
def test_a_model_is_chosen_by_name_or_alias(several, launch, name, model):
    _, variables = launch(program(), "launch", "claude", "--url", several.url, "--model", name)
    assert variables["ANTHROPIC_MODEL"] == variables["ANTHROPIC_DEFAULT_HAIKU_MODEL"] == model


@pytest.mark.parametrize("flag", ["--model", "--small-model"])
def test_a_model_that_cannot_serve_is_refused_with_those_that_can(several, flag, tmp_path):
    command = [tmp_path, "launch", "claude", "--print", "--url", several.url]
    assert 'no model "codr"; use broken, coder, quick' in run(*command, flag, "codr").stderr
    assert '"vectors" is an embedding model; use' in run(*command, flag, "vectors").stderr
    del several.models[1:]
    assert "only embedding models" in run(*command).stderr


def test_a_shell_can_run_what_is_printed(server, launch, tmp_path):
    words = ["launch", "claude", "--url", server.url]
    printed = run(tmp_path, *words, "--print", "it's $HOME").stdout
    arguments, variables = launch("/bin/sh", "-c", printed)
    expected_arguments, expected_variables = launch(program(), *words, "it's $HOME")
    assert arguments == expected_arguments and expected_variables.items() <= variables.items()


def test_faults_name_the_way_out(start_scripted, tmp_path):
    server, _ = start_scripted({"server.api_key": "secret"})

    def failure(*words):
        result = run(tmp_path, "launch", *words, "--url", server.url)
        assert result.returncode == 1
        return result.stderr.splitlines()[-1]

    assert "use claude, codex or opencode" in failure("vim")
    assert "--api-key" in failure("codex")
    server.stop()
    assert "that the server runs" in failure("codex")


def test_a_client_that_is_not_installed(server, tmp_path):
    command = [program(), "launch", "codex", "--url", server.url]
    result = subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 1 and "cannot start codex" in result.stderr
