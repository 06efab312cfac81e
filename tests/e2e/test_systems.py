"""./run on systems that stand-ins for uname, apt and Homebrew make up."""

import os
import re
import subprocess

import pytest

from support.plugins import REPOSITORY

DEBIAN_11 = 'PRETTY_NAME="Debian GNU/Linux 11 (bullseye)"\nID=debian\nVERSION_CODENAME=bullseye\n'
DEBIAN_12 = 'PRETTY_NAME="Debian GNU/Linux 12 (bookworm)"\nID=debian\nVERSION_CODENAME=bookworm\n'
DEBIAN_13 = 'PRETTY_NAME="Debian GNU/Linux 13 (trixie)"\nID=debian\nVERSION_CODENAME=trixie\n'
UBUNTU_22 = 'PRETTY_NAME="Ubuntu 22.04.5 LTS"\nVERSION_CODENAME=jammy\nUBUNTU_CODENAME=jammy\n'
UBUNTU_24 = 'PRETTY_NAME="Ubuntu 24.04.1 LTS"\nVERSION_CODENAME=noble\nUBUNTU_CODENAME=noble\n'
MINT_21 = "PRETTY_NAME='Linux Mint 21.3'\nVERSION_CODENAME=virginia\nUBUNTU_CODENAME='jammy'\n"
LMDE_6 = 'PRETTY_NAME="LMDE 6 (faye)"\nVERSION_CODENAME=faye\nDEBIAN_CODENAME="bookworm"\n'


def linux(release):
    return {"system": "Linux", "machine": "x86_64", "release": release}


def mac(version, machine="arm64", rosetta=0):
    return {"system": "Darwin", "machine": machine, "version": version, "rosetta": rosetta}


def serve_on(folder, system, machine, release=None, version="", rosetta=0):
    """The last line of ./run serve, and what it asked to install. Every installation fails."""
    asked = folder / "asked"
    install = (
        f'case "$*" in *install*) echo "$*" >{asked}; exit 1 ;; --prefix) echo {folder} ;; esac'
    )
    programs = {
        "uname": f'case "$*" in "") echo {system} ;; -m) echo {machine} ;; *) exit 1 ;; esac',
        "sw_vers": f"echo {version}",
        "sysctl": f"case $2 in hw.*) echo 8 ;; *) echo {rosetta} ;; esac",
        "id": "echo 0",
        "dpkg-query": "exit 1",
        "apt-get": install,
        "brew": install,
    }
    for name, body in programs.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    if release is not None:
        (folder / "os-release").write_text(release)
    variables = {"PATH": f"{folder}:{os.environ['PATH']}", "OS_RELEASE": folder / "os-release"}
    command = [REPOSITORY / "run", "serve"]
    result = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert result.returncode == 1 and result.stdout == ""
    return result.stderr.splitlines()[-1], asked.read_text().split() if asked.exists() else []


@pytest.mark.parametrize(
    ("machine", "cause", "way_out"),
    [
        (linux(UBUNTU_22), "of Ubuntu 22.04.5 LTS are too old", "Ubuntu 24.04"),
        (linux(MINT_21), "of Linux Mint 21.3 are too old", "Ubuntu 24.04"),
        (linux(DEBIAN_11), "of Debian GNU/Linux 11 (bullseye) are too old", "Debian 12"),
        (mac("14.7.1"), "macOS 14.7.1 is too old", "macOS 15"),
        (mac("15.1", "x86_64"), "Intel Macs", "Debian 13"),
        (mac("26.0", "x86_64", rosetta=1), "Rosetta", "arch -arm64"),
        ({"system": "MINGW64_NT-10.0", "machine": "x86_64"}, "MINGW64_NT-10.0", "WSL"),
    ],
)
def test_an_unsupported_system_is_told_so_before_any_work(machine, cause, way_out, tmp_path):
    said, asked = serve_on(tmp_path, **machine)
    assert cause in said and way_out in said
    assert asked == []


@pytest.mark.parametrize(
    ("machine", "boost"),
    [
        (linux(DEBIAN_12), "libboost1.81-dev"),
        (linux(LMDE_6), "libboost1.81-dev"),
        (linux(DEBIAN_13), "libboost-dev"),
        (linux(UBUNTU_24), "libboost-dev"),
        (linux(None), "libboost-dev"),
        (mac("15.0"), "boost"),
        (mac("27.1.2"), "boost"),
    ],
)
def test_any_other_system_is_asked_for_its_own_packages(machine, boost, tmp_path):
    assert boost in serve_on(tmp_path, **machine)[1]


def test_the_scripts_use_none_of_the_best_known_words_that_a_macs_bash_lacks():
    newer = r"\b(mapfile|readarray|coproc|wait -n|(declare|local) -\w*[Agn])\b|&>>|\|&|;;&"
    newer += r"|\$\{\w+(,|\^|@\w\}|\[-\d)|\[\[ -v "
    for script in [REPOSITORY / "run", *REPOSITORY.glob("scripts/*.sh")]:
        assert re.search(newer, script.read_text()) is None, script
