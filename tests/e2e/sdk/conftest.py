import pytest

from support.command import build_folder
from support.plugins import REPOSITORY, build_plugins, cmake


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """An installed tree, after it has been moved."""
    folder = tmp_path_factory.mktemp("installed")
    cmake("--install", build_folder(), "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="session", params=["installed", "v1"])
def examples(request, installed, tmp_path_factory):
    """The folder of the example plugins, built on the installed SDK alone or on frozen headers."""
    option = f"-DCMAKE_PREFIX_PATH={installed}"
    if request.param == "v1":
        option = f"-DReprise_DIR={REPOSITORY / 'tests/abi/v1/cmake'}"
    build = tmp_path_factory.mktemp("examples")
    return build_plugins(installed / "share/reprise/examples", build, option) / "plugins"
