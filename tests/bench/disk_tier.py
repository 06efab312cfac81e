"""What the disk tier saves on a restart, and what writing through to it costs while decoding.

python3 tests/bench/disk_tier.py MODEL --folder FOLDER_ON_THE_DISK_TO_MEASURE    (Linux only)
"""

import argparse
import contextlib
import os
import random
import tempfile
from pathlib import Path
from typing import Any

from serving import PROGRAM, post, serving, spread


def serve(options: argparse.Namespace, setting: str) -> contextlib.AbstractContextManager[str]:
    """Drafts would shorten these replies of nonsense, by differing amounts."""
    return serving(options.program, options.model, "use.drafter=off", *options.set, setting)


def complete(url: str, prompt: list[int], tokens: int) -> tuple[float, Any]:
    """The seconds that a request took, and its report."""
    body = {"prompt": prompt, "max_tokens": tokens, "ignore_eos": True, "temperature": 0}
    seconds, reply = post(f"{url}/v1/completions", body)
    return seconds, reply["reprise"]


def random_tokens(count: int) -> list[int]:
    return [random.randrange(100, 250) for _ in range(count)]


def drop_from_page_cache(folder: Path) -> None:
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure_restore(options: argparse.Namespace, folder: Path) -> None:
    prompt = random_tokens(options.tokens)
    with serve(options, f"plugin.disk.path={folder}") as url:
        reading, _ = complete(url, prompt, 1)
    times = []
    for _ in range(options.rounds):
        with serve(options, f"plugin.disk.path={folder}") as url:
            drop_from_page_cache(folder)
            seconds, report = complete(url, prompt, 1)
        if (report["source"], report["read"]) != ("disk", 1):
            raise SystemExit(f"the prompt did not come from the disk: {report}")
        times.append(seconds)
    size = sum(path.stat().st_size for path in folder.iterdir()) / 2**20
    print(f"{options.tokens} tokens, {size:.0f} MiB: read in {reading:.1f} s")
    print(f"restored in {spread(times, 3)} s; {spread([reading / t for t in times], 0)} times")


def measure_write_through(options: argparse.Namespace, folder: Path) -> None:
    ratios = []
    with (
        serve(options, f"plugin.disk.path={folder}") as writing,
        serve(options, "use.tiers=[]") as plain,
    ):
        # A B B A, so that a drift in the machine's speed favours neither.
        for _ in range(options.rounds):
            seconds = {writing: 0.0, plain: 0.0}
            for url in (writing, plain, plain, writing):
                seconds[url] += complete(url, random_tokens(8), options.decode)[0]
            ratios.append(seconds[plain] / seconds[writing])
    print(f"decode speed with the disk tier, against none: {spread(ratios, 3)}")


def main() -> None:
    measures = {"restore": measure_restore, "write": measure_write_through}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--program", type=Path, default=PROGRAM)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--only", choices=measures)
    parser.add_argument("--tokens", type=int, default=8000)
    parser.add_argument("--decode", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for name in [options.only] if options.only else measures:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            measures[name](options, Path(folder).resolve())


if __name__ == "__main__":
    main()
