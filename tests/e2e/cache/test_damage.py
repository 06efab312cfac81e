"""Whatever happens to the disk, the answer is right, the server stays up and the reply says why."""

import os
import resource
import shlex
import shutil
import subprocess
import time

import pytest

from support.blobs import HEADER_BYTES, flip_bit, list_blobs, make_newer
from support.model_kinds import every_kind

ONLY_DISK = {"memory.cache": 0}


def swap(path, other):
    first, second = path.read_bytes(), other.read_bytes()
    path.write_bytes(second)
    other.write_bytes(first)


DAMAGE = {
    "flipped bit": lambda path, _: flip_bit(path, HEADER_BYTES + 9),
    "flipped bit in the header": lambda path, _: flip_bit(path, 100),
    "truncated": lambda path, _: os.truncate(path, path.stat().st_size - 1),
    "swapped": swap,
}


@pytest.fixture
def stored(serve, talk):
    """A conversation of several pages, on the disk of a server that has stopped."""
    server = serve()
    for length in (600, 500):
        talk.say(server, length)
    server.stop()
    return talk


@pytest.mark.parametrize("kind", ["page", "resume point"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_blob_is_a_reported_miss_once(serve, stored, cold, pages, kind, damage):
    server = serve(ONLY_DISK)
    victim = list_blobs(pages, kind)[1 if kind == "page" else -1]
    DAMAGE[damage](victim.path, list_blobs(pages, "page")[-1].path)
    turn = stored.say(server)
    assert turn.reason == "damaged" and "disk" in turn.detail
    assert turn.reused < victim.end
    stored.check_answer(cold, turn)
    stored.check_answer(cold, stored.append(server))
    assert server.health()["cache"]["tiers"][0]["damaged"] >= 1


def test_a_server_starts_on_a_folder_in_which_all_is_damaged(serve, stored, cold, pages):
    for blob in list_blobs(pages):
        os.truncate(blob.path, 100)
    server = serve(ONLY_DISK)
    turn = stored.say(server)
    assert (turn.reused, turn.reason) == (0, "damaged")
    stored.check_answer(cold, turn)
    stored.append(server)


def test_changed_weights_under_the_same_name_size_and_time(serve, write_model, talk, tmp_path):
    model = write_model(tmp_path / "tiny")
    weights = model / "model.safetensors"
    before = weights.stat()
    # Only the digest of a file that has been still for two seconds is remembered.
    time.sleep(max(0, before.st_ctime + 2.1 - time.time()))
    for has_memo in (False, True):
        server = serve({"log.level": "debug"}, model)
        assert ("reading the weights for their digest" in server.log()) != has_memo
        assert (talk.say(server, 600).reused > 0) == has_memo
        server.stop()

    weights.write_bytes((write_model(tmp_path / "other", seed=1) / weights.name).read_bytes())
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (weights.stat().st_ino, weights.stat().st_size) == (before.st_ino, before.st_size)
    turn = talk.say(serve(model=model))
    assert (turn.reused, turn.reason) == (0, "other_model")
    talk.check_answer(serve({"use.tiers": []}, model), turn)


@pytest.mark.parametrize("setting", [{"use.kv": "q8"}, {"model.weights": "q4"}], ids=str)
def test_another_format_is_a_named_miss_and_leaves_the_first_whole(serve, stored, setting):
    server = serve(setting)
    turn = stored.ask(server, [*stored.messages, {"role": "user", "content": "Hello"}])
    assert (turn.reused, turn.reason) == (0, "other_model")
    server.stop()
    stored.append(serve(), after_a_branch=True)


def test_a_folder_that_is_deleted_while_serving(serve, stored, cold, pages):
    server = serve(ONLY_DISK)
    stored.append(server)
    server.wait_until(lambda: shutil.rmtree(pages.parent, ignore_errors=True) or not pages.exists())
    turn = stored.say(server)
    assert turn.reason == "evicted" and str(pages) in turn.detail
    stored.check_answer(cold, turn)
    assert stored.append(server).source == "disk"


@every_kind
def test_a_folder_that_is_deleted_under_a_resident_conversation_is_filled_again(
    serve, stored, pages
):
    server = serve()
    stored.append(server)
    server.wait_until(lambda: shutil.rmtree(pages, ignore_errors=True) or not pages.exists())
    stored.append(server, 300)
    server.stop()
    stored.append(serve())


def check_unwritable(server, talk, cold, cause):
    assert cause in " ".join(talk.say(server, 4000).warnings)
    turn = talk.say(server)
    assert turn.reason in ("tier_failed", "evicted") and cause in turn.detail
    talk.check_answer(cold, turn)
    assert cause in server.health()["cache"]["tiers"][0]["last_failure"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux limits another process")
def test_writes_that_fail_and_then_work_again(serve, talk, cold, pages):
    server = serve(ONLY_DISK)
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (16 << 10, limits[1]))
    check_unwritable(server, talk, cold, "File too large")
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    assert talk.say(server).warnings == []
    talk.append(server)
    server.stop()
    assert [path for path in pages.iterdir() if "draft" in path.name] == []


def after_mounting(*mount):
    """The words that run a command in a mount namespace of its own, after this mount."""
    words = ["unshare", "-rm", "sh", "-c", shlex.join(["mount", *mount]) + ' && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*words, "true"]).returncode != 0:
        pytest.skip("this machine gives no private mount namespace")
    return words


def test_a_full_disk(serve, talk, cold, pages):
    pages.mkdir(parents=True)
    wrapper = after_mounting("-t", "tmpfs", "-o", "size=256k", "none", str(pages))
    server = serve(ONLY_DISK | {"plugin.disk.size": "1G"}, wrapper=wrapper)
    check_unwritable(server, talk, cold, "No space left")


def test_a_read_only_disk_is_still_read(serve, stored, new_talk, cold, pages):
    folder = str(pages.parent)
    server = serve(ONLY_DISK, wrapper=after_mounting("-o", "bind,ro", folder, folder))
    turn = stored.append(server)
    assert turn.source == "disk"
    stored.check_answer(cold, turn)
    check_unwritable(server, new_talk(1), cold, "Read-only")


def test_a_path_that_can_never_be_a_folder(serve, talk, cold, pages):
    pages.parent.parent.mkdir()
    pages.parent.write_text("a file")
    check_unwritable(serve(ONLY_DISK), talk, cold, "Not a directory")


def test_a_newer_format_is_left_untouched(serve, stored, cold, pages):
    paths = [blob.path for blob in list_blobs(pages)]
    for path in paths:
        make_newer(path)
    before = [(path.read_bytes(), path.stat().st_mtime_ns) for path in paths]
    server = serve(ONLY_DISK | {"plugin.disk.size": "200K"})
    turn = stored.say(server)
    assert turn.reused == 0 and "newer" in " ".join([turn.detail, *turn.warnings])
    stored.check_answer(cold, turn)
    server.stop()
    assert [(path.read_bytes(), path.stat().st_mtime_ns) for path in paths] == before
