"""Holds up a compressor or a tier for as long as a test likes: tests/support/plugins/stalling."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support.command import build_folder


class Gate:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir()
        plugins = [str(build_folder() / "tests/plugins" / it) for it in ("scripted", "stalling")]
        # Each prompt of over 500 tokens waits in it, and is then left as it is.
        self.in_compressor: dict[str, Any] = {
            "plugins.path": plugins,
            "use.compressor": "stalling",
            "plugin.stalling.folder": str(folder),
        }
        self.in_tier: dict[str, Any] = {
            "plugins.path": plugins,
            "use.tiers": ["pausing"],
            "plugin.pausing.folder": str(folder),
        }

    @contextlib.contextmanager
    def closed(self) -> Iterator[None]:
        (self.folder / "closed").touch()
        try:
            yield
        finally:
            (self.folder / "closed").unlink()

    def waiting(self) -> int:
        return len(list(self.folder.glob("waiting-*")))
