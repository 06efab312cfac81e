"""A plugin from plugins.path never gets what another build of it, or other options, have stored."""

import pytest

from support.plugins import build_released

USES = {
    "backend": "use.backend",
    "delegate": "use.backend",
    "kv": "use.kv",
    "drafter": "use.drafter",
}


@pytest.fixture
def one_turn(start, talk, tiny_model, bare, tmp_path):
    """Starts a server on the one disk tier, says something, and stops it."""

    def one_turn(kind, length=5, **options):
        settings = {"plugins.path": [str(tmp_path)], "plugin.disk.path": str(tmp_path / "pages")}
        settings |= {USES[kind]: f"old-{kind}"} if kind in USES else {}
        settings |= {f"plugin.old-{kind}.{key}": value for key, value in options.items()}
        server = start(settings, model=bare if kind == "family" else tiny_model)
        turn = talk.say(server, length)
        server.stop()
        return turn, server.log()

    return one_turn


@pytest.mark.parametrize("kind", ["family", "backend", "delegate", "kv"])
def test_another_binary_or_option_is_a_named_miss(kind, one_turn, tmp_path):
    build_released(kind, tmp_path)
    first, _ = one_turn(kind, 200)
    same, _ = one_turn(kind)
    assert same.reused >= first.prompt_tokens and same.reason is None

    build_released(kind, tmp_path, "-DLIMIT=10")
    for changed, _ in (one_turn(kind), one_turn(kind, note="other")):
        assert (changed.reused, changed.reason) == (0, "other_model")
        assert f"old-{kind}" in changed.detail and "binary and options" in changed.detail
        assert "weights" not in changed.detail
    again, _ = one_turn(kind, note="other")
    assert again.reused >= changed.prompt_tokens


@pytest.mark.parametrize("change", ["binary", "option"])
def test_another_drafter_loses_only_its_own_state(change, one_turn, tmp_path):
    build_released("drafter", tmp_path)
    first, _ = one_turn("drafter", 200)
    _, log = one_turn("drafter")
    assert "given an export" in log and "given a gap" not in log

    if change == "binary":
        build_released("drafter", tmp_path, "-DLIMIT=10")
    turn, log = one_turn("drafter", note="other" if change == "option" else "")
    assert turn.reused >= first.prompt_tokens
    assert "given a gap" in log and "given an export" not in log
