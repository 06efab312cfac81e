"""The archive and the .deb, in Debian systems with no compiler and nothing of the builder's."""

import os
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from support import tiny_models
from support.command import build_folder
from support.plugins import REPOSITORY

ROOTS = REPOSITORY / "scripts/roots.sh"
LACKING = subprocess.check_output([ROOTS, "lacks"], text=True).strip()
SUITES = ["bookworm", "trixie"]
# What is built here needs this system's C library, or a later one.
OWN_SUITE = re.search(r"VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text())[1]

INSTALL = "apt-get -qq update && apt-get -qq install --no-install-recommends >/dev/null"
UNPACK = "! command -v cc && mkdir /opt/r && tar -xf /given/*.tar.gz -C /opt/r --strip-components 1"
# As the service runs: a user who is not root, with a cache folder for a home. The tests' driver
# wraps Mesa's, and software_gpu.c says why.
SERVE = """
install -d -o nobody /var/cache/reprise
setpriv --reuid=nobody --regid=nogroup --clear-groups env {variables} \\
  HOME=/var/cache/reprise XDG_CACHE_HOME=/var/cache/reprise /tests/serve.sh {program} /given/model
"""
DRIVER = "GGML_VK_VISIBLE_DEVICES=0 VK_ICD_FILENAMES=/driver/software_gpu.json"
ON_VULKAN = f"REPRISE_USE_BACKEND=vulkan {DRIVER}"


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """The users' own command makes them, which also gets a ggml if the build has none."""
    folder = tmp_path_factory.mktemp("packages")
    subprocess.run([REPOSITORY / "run", "package"], check=True)
    for kind in ("*.tar.gz", "*.deb"):
        # Those of earlier versions stay beside them.
        shutil.copy(max(REPOSITORY.glob(f"build/packages/{kind}"), key=os.path.getmtime), folder)
    tiny_models.write_folder(folder / "model", head_size=32)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder


def run_in(suite, given, script):
    if LACKING:
        pytest.skip(f"a bare system takes {LACKING}")
    if OWN_SUITE not in SUITES[: SUITES.index(suite) + 1]:
        pytest.skip(f"packages that are built on {OWN_SUITE} are not for {suite}")
    places = {
        "/given": given,
        "/tests": Path(__file__).parent,
        "/driver": build_folder() / "tests/ggml",
    }
    mounts = [word for place, folder in places.items() for word in ("--read-only", folder, place)]
    command = [ROOTS, "run", suite, *mounts, "bash", "-ec", script]
    result = subprocess.run(command, capture_output=True, text=True, timeout=1800)
    assert result.returncode == 0, result.stdout + result.stderr
    assert '"completion_tokens":3' in result.stdout, result.stdout
    return result.stdout


def skip_without_vulkan(given):
    with tarfile.open(next(given.glob("*.tar.gz"))) as archive:
        names = {Path(name).name for name in archive.getnames()}
    if "libggml-vulkan.so" not in names:
        assert "libggml-cuda.so" in names
        pytest.skip("this build's ggml is for CUDA alone")


@pytest.mark.parametrize("suite", SUITES)
def test_the_archive_serves_with_nothing_installed(suite, given):
    program = "/opt/r/bin/reprise"
    serve = SERVE.format(variables="", program=program)
    output = run_in(suite, given, f"{UNPACK}\n{serve}\n{program} plugins 2>&1")
    assert "backend cpu" in output and "/opt/r/lib/reprise/runtime/libcurl" in output
    assert "shared object" not in output


@pytest.mark.parametrize("suite", SUITES)
def test_the_archive_serves_on_vulkan_once_there_is_a_driver(suite, given):
    skip_without_vulkan(given)
    serve = SERVE.format(variables=ON_VULKAN, program="/opt/r/bin/reprise")
    output = run_in(suite, given, f"{INSTALL} mesa-vulkan-drivers\n{UNPACK}\n{serve}")
    assert "on vulkan (llvmpipe" in output and "/opt/r/lib/reprise/ggml/libggml-vulkan" in output
    assert re.search(r"^/usr/lib/\S+/libedit", output, re.MULTILINE), "LLVM needs the system's"


def test_the_deb_serves_on_vulkan_as_its_service_would(given):
    skip_without_vulkan(given)
    serve = SERVE.format(variables=ON_VULKAN, program="reprise")
    suite = OWN_SUITE if OWN_SUITE in SUITES else SUITES[-1]
    output = run_in(suite, given, f"{INSTALL} /given/*.deb mesa-vulkan-drivers\n{serve}")
    assert "on vulkan (llvmpipe" in output and "/usr/lib/reprise/ggml/libggml-vulkan" in output
    assert "reprise/runtime" not in output


def test_the_archive_has_the_licence_of_all_that_it_bundles(given):
    with tarfile.open(next(given.glob("*.tar.gz"))) as archive:
        names = [name.partition("/")[2] for name in archive.getnames()]
    licences = "share/doc/reprise/licenses"
    libraries = [Path(name).name for name in names if name.startswith("lib/reprise/runtime/")]
    assert len(libraries) > 10 and f"{licences}/ggml/LICENSE" in names
    for library in libraries:
        owners = subprocess.check_output(["dpkg-query", "-S", f"*/{library}"], text=True)
        packages = re.findall(r"^[^:]+", owners, re.MULTILINE)
        assert any(f"{licences}/{it}/copyright" in names for it in packages), library
