"""How ./run test --full goes through its parts. They are stand-ins that record their calls."""

import os
import re
import shutil
import subprocess

import pytest

from support.plugins import REPOSITORY

PARTS = re.search(r"^parts=\((.*)\)", (REPOSITORY / "scripts/full.sh").read_text(), re.M)[1].split()
# A part fails at a command that is not its last, as the real ones do.
STAND_INS = """
check_system() { :; }
stand_in() {
  echo "$1" >>"$root/calls"
  [[ ! -e $root/$1.fails ]] || false
  [[ ! -e $root/$1.lacks ]] || leave_out "for lack of something"
  [[ ! -e $root/$1.edits ]] || echo >>"$root/tests/oracle/test_a.py"
}
for name in "${parts[@]}"; do eval "test_${name//-/_}() { stand_in $name; }"; done
test_port() { stand_in "$1"; }
fuzz() { stand_in fuzz; }
"""


class Checkout:
    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(REPOSITORY / "scripts", folder / "scripts")
        shutil.copy(REPOSITORY / "run", folder)
        self.write("scripts/full.sh", STAND_INS)
        for name in ("CMakeLists.txt", "pyproject.toml", "README.md", "tests/oracle/test_a.py"):
            self.write(name)
        for name in ("configs", "core", "docs", "plugins", "sdk"):
            (folder / name).mkdir()

    def write(self, name, text="more\n"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(text)

    def test(self, *arguments, **variables):
        """Whether it passed, and the parts that ran."""
        calls = self.folder / "calls"
        calls.write_text("")
        command = [self.folder / "run", "test", *(arguments or ["--full"])]
        variables["PATH"] = os.environ["PATH"]
        result = subprocess.run(command, env=variables, capture_output=True, text=True)
        self.said = result.stderr
        return result.returncode == 0, calls.read_text().split()


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


def test_a_failure_stops_no_other_part_and_only_it_is_repeated(checkout):
    checkout.write("agents.fails")
    assert checkout.test() == (False, PARTS)
    assert "agents: FAILED" in checkout.said and "gpu: passed" in checkout.said
    assert checkout.test() == (False, ["agents"])
    (checkout.folder / "agents.fails").unlink()
    assert checkout.test() == (True, ["agents"])
    assert checkout.test() == (True, PARTS)


@pytest.mark.parametrize(
    ("changed", "repeated"),
    [
        ("core/new.cpp", PARTS),
        ("scripts/build.sh", PARTS),
        ("tests/support/server.py", PARTS),
        ("docs/dashboard.png", PARTS),
        ("README.md", ["e2e", "packages", "asan", "debian"]),
        ("tests/e2e/test_a.py", ["e2e", "asan", "debian"]),
        ("tests/gpu/test_a.py", ["gpu", "newest-ggml", "debian"]),
        ("tests/oracle/test_a.py", ["oracle"]),
        ("tests/oracle/__pycache__/test_a.pyc", []),
    ],
)
def test_a_change_repeats_the_parts_that_read_the_file(checkout, changed, repeated):
    checkout.write("arm.fails")
    checkout.test()
    checkout.write(changed, "\n")
    assert set(checkout.test()[1]) == {"arm", *repeated}


def test_a_part_that_ran_alone_counts_unless_its_options_were_others(checkout):
    assert checkout.test("--on", "gpu") == (True, ["gpu"])
    assert checkout.test("--on", "gpu") == (True, ["gpu"])
    assert checkout.test("--on", "e2e", PYTEST_ADDOPTS="-k one") == (True, ["e2e"])
    assert checkout.test() == (True, [part for part in PARTS if part != "gpu"])


def test_a_failure_undoes_an_earlier_pass(checkout):
    checkout.test("--on", "gpu")
    checkout.write("gpu.fails")
    assert checkout.test("--on", "gpu") == (False, ["gpu"])
    assert checkout.test() == (False, PARTS)


def test_a_part_that_is_left_out_is_named_and_tried_again(checkout):
    checkout.write("oracle.lacks")
    assert checkout.test("--on", "oracle") == (True, ["oracle"])
    assert checkout.test() == (True, PARTS)
    assert "oracle: left out" in checkout.said


def test_a_file_that_changes_during_the_run_fails_it(checkout):
    checkout.write("debian.edits")
    assert checkout.test() == (False, PARTS)
    assert "not passed: oracle;" in checkout.said


@pytest.mark.parametrize("names", [[], ["all"], ["e2e", "oracle"]])
def test_an_unknown_part_is_told_the_known_ones(checkout, names):
    assert checkout.test("--on", *names) == (False, [])
    assert " ".join(PARTS) in checkout.said


def test_the_manual_lists_every_part():
    heads = re.findall(r"^- (.*?):", (REPOSITORY / "docs/testing.md").read_text(), re.M)
    assert sorted(re.findall(r"`(.*?)`", " ".join(heads))) == sorted(PARTS)
