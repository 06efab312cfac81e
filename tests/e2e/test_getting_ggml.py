"""Which ggml ./run gets for a machine. Its tools are stand-ins that record their calls."""

import shutil
import subprocess
import sys

import pytest

from support.plugins import REPOSITORY

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it stands in for Debian's tools")

REAL_TOOLS = """awk bash cat cksum cmp cp dirname env grep head id mkdir nproc paste readlink rm sed
sort tail tee touch tr uname"""
INSTALL = 'mkdir -p "$folder/lib/cmake/ggml"; echo 1 >"$folder/lib/cmake/ggml/ggml-config.cmake"'
CMAKE = """
if [[ $1 == --build ]]; then echo compiling; exit; fi
touch "$4/cmake_install.cmake" "$4/CMakeCache.txt"
for word; do
  [[ $word == -Dggml_DIR=* ]] || continue
  echo "ggml_DIR:PATH=${word#*=}" >"$4/CMakeCache.txt"
  cp "${word#*=}/ggml-config.cmake" "$4/ggml-config.found"
done
"""


class Machine:
    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(REPOSITORY / "scripts", folder / "scripts")
        shutil.copy(REPOSITORY / "run", folder)
        for place in ("bin", "tests", "build/bin"):
            (folder / place).mkdir(parents=True)
        shutil.copy(REPOSITORY / "tests/requirements-llama.txt", folder / "tests")
        for tool in REAL_TOOLS.split():
            (folder / "bin" / tool).symlink_to(shutil.which(tool))
        self.stand_in("bin/cmake", CMAKE)
        self.stand_in("build/bin/reprise", 'echo "started${REPRISE_GPU:-}" >&2')
        self.compiles(True)

    def stand_in(self, name, script):
        file = self.folder / name
        file.unlink(missing_ok=True)
        record = f'echo "{file.name} ${{CUDACXX:+CUDACXX }}$*" >>"{self.folder}/calls"'
        file.write_text(f"#!/usr/bin/env bash\n{record}\n{script}\n")
        file.chmod(0o755)

    def compiles(self, succeeds):
        failure = 'echo "a.cu: error: no $1 today"; echo "ninja: build stopped"; exit 1'
        self.stand_in("scripts/ggml/build.sh", f"folder=$2; {INSTALL}" if succeeds else failure)

    def has_cards(self, driver, *capabilities):
        self.stand_in("bin/nvidia-smi", "\n".join(f"echo {driver}, {it}" for it in capabilities))

    def has_conda(self):
        self.stand_in("bin/micromamba", f"folder=$5; {INSTALL}")

    def has_nvcc(self, release):
        self.stand_in("bin/nvcc", f"echo 'release {release}, V'; printf 'sm_%s\\n' 61 86 89")

    def run(self, command="serve", gpu="cuda"):
        """Its messages, the attempts to get ggml, and whether CMake configured."""
        calls = self.folder / "calls"
        calls.write_text("")
        variables = {"PATH": f"{self.folder}/bin", "HOME": str(self.folder), "REPRISE_GPU": gpu}
        variables["CUDA_HOME"] = str(self.folder / "no toolkit")
        result = subprocess.run(
            [self.folder / "run", command], env=variables, capture_output=True, text=True
        )
        assert result.returncode == 0 and not result.stdout, result.stderr
        lines = calls.read_text().splitlines()
        attempts = [it for it in lines if it.startswith(("build.sh", "micromamba"))]
        return result.stderr.splitlines(), attempts, any("cmake -S" in it for it in lines)

    @property
    def ggml(self):
        return (self.folder / "build/CMakeCache.txt").read_text().strip().partition("=")[2]


@pytest.fixture
def machine(tmp_path):
    (tmp_path / "a home").mkdir()
    return Machine(tmp_path / "a home")


@pytest.mark.parametrize(
    ("driver", "cards", "tools", "words", "note"),
    [
        ("580.65.06", ["8.9"], "", ["build.sh cuda", "ARCHITECTURES=89-real"], None),
        ("595.1", ["12.0", "6.1", "8.6", "8.6"], "", ["ARCHITECTURES=86-real;120-real"], None),
        ("580.65.06", ["8.9"], "nvcc", ["build.sh cuda"], None),
        ("580.65.06", ["8.9"], "conda", ["micromamba", "cuda130"], None),
        ("580.65.06", ["6.1"], "conda", ["micromamba", "cuda129"], None),
        ("550.54.14", ["8.9"], "conda", ["micromamba", "cuda129"], None),
        ("535.183.01", ["8.9"], "conda nvcc", ["build.sh CUDACXX cuda", "=89-real"], None),
        ("580.65.06", ["6.1"], "nvcc", ["build.sh CUDACXX cuda", "=61-real"], None),
        ("570.1", ["12.0"], "nvcc", ["build.sh vulkan"], "driver is 570"),
        ("535.183.01", ["8.9"], "conda", ["micromamba", "cpu*"], "driver is 535"),
        ("535.183.01", ["8.9"], "", ["build.sh vulkan"], "driver is 535"),
        ("580.65.06", ["6.1"], "", ["build.sh vulkan"], "needs CUDA 12"),
        ("470.256.02", ["3.5"], "conda nvcc", ["micromamba", "cpu*"], "too old"),
    ],
)
def test_the_choice_follows_the_driver_and_the_cards(machine, driver, cards, tools, words, note):
    machine.has_cards(driver, *cards)
    if "conda" in tools:
        machine.has_conda()
    if "nvcc" in tools:
        machine.has_nvcc("12.0")
    messages, [attempt], _ = machine.run()
    assert all(word in attempt for word in words), attempt
    assert machine.ggml.removesuffix("/lib/cmake/ggml") in attempt and machine.ggml
    assert messages[-1] == "started"
    assert (
        note in messages[-2] and "Vulkan" in messages[-2] if note else messages[-2] == "compiling"
    )


def test_a_driver_that_does_not_answer_is_quoted(machine):
    machine.stand_in("bin/nvidia-smi", "echo Driver/library version mismatch; exit 18")
    messages, attempts, _ = machine.run()
    assert "version mismatch" in messages[-2] and not attempts


def test_a_mac_compiles_the_pinned_source(machine):
    machine.stand_in(
        "bin/uname", "case $1 in -m) echo arm64;; -sm) echo Darwin arm64;; *) echo Darwin; esac"
    )
    machine.stand_in("bin/sysctl", "echo 8")
    machine.stand_in("bin/brew", '[[ $1 != --prefix ]] || echo "$HOME/brew"')
    machine.stand_in("bin/sw_vers", "echo 15.0")
    [attempt] = machine.run(gpu="")[1]
    assert attempt.startswith("build.sh metal") and "metal" in machine.ggml


def test_a_failure_is_told_last_and_only_a_build_repeats_it(machine):
    machine.has_cards("580.1", "8.9")
    machine.compiles(False)
    messages, attempts, _ = machine.run()
    reason = messages[-2]
    assert len(attempts) == 2 and messages[-1] == "started"
    assert "stays unused" in reason and "no cuda today" in reason and "no vulkan today" in reason
    machine.compiles(True)
    assert machine.run("chat") == (["compiling", reason, "started"], [], False)
    messages, [attempt], configured = machine.run("build")
    assert "build.sh cuda" in attempt and configured and messages[-1] == "compiling"


def test_a_new_driver_is_tried_at_once(machine):
    machine.has_cards("535.1", "8.9")
    machine.run()
    machine.has_cards("580.1", "8.9")
    machine.run()
    assert "ggml-cuda" in machine.ggml


def test_when_conda_fails_the_source_serves_and_stays(machine):
    machine.has_cards("580.1", "8.9")
    machine.stand_in("bin/micromamba", "echo critical libmamba Could not solve; exit 1")
    messages, attempts, _ = machine.run()
    assert [it.split()[0] for it in attempts] == ["micromamba", "build.sh"]
    assert messages[-2] == "compiling"
    machine.has_conda()
    assert machine.run("build") == (["compiling"], [], False)


def test_an_upgrade_in_place_configures_again(machine):
    machine.run(gpu="vulkan")
    assert not machine.run(gpu="vulkan")[2]
    (machine.folder / machine.ggml / "ggml-config.cmake").write_text("2")
    assert machine.run(gpu="vulkan")[1:] == ([], True)


def test_a_new_pin_is_compiled(machine):
    machine.run(gpu="vulkan")
    (machine.folder / "tests/requirements-llama.txt").write_text("llama-cpp-python==9\n")
    assert len(machine.run(gpu="vulkan")[1]) == 1


def test_none_gets_nothing(machine):
    machine.has_cards("580.1", "8.9")
    assert machine.run(gpu="none")[:2] == (["compiling", "started"], [])
