"""The files of the disk tier, by the layout in core/engine/store/blob.hpp."""

import struct
from pathlib import Path
from typing import NamedTuple

HEADER_BYTES = 320
KINDS = ("page", "resume point", "record")


class Blob(NamedTuple):
    end: int
    kind: str
    path: Path


def list_blobs(folder: Path, kind: str | None = None) -> list[Blob]:
    """In the order of the positions that they reach. A server may be writing meanwhile."""
    found = []
    for path in folder.glob("*.blob"):
        try:
            with path.open("rb") as file:
                end, _, number, flags = struct.unpack_from("<IIBB", file.read(HEADER_BYTES), 96)
        except FileNotFoundError:
            continue
        found.append(Blob(end, "window page" if flags & 4 else KINDS[number], path))
    return sorted(blob for blob in found if kind in (None, blob.kind))


def flip_bit(path: Path, offset: int) -> None:
    content = bytearray(path.read_bytes())
    content[offset] ^= 4
    path.write_bytes(content)


def make_newer(path: Path) -> None:
    """As the next format would begin."""
    content = bytearray(path.read_bytes())
    newer = struct.unpack_from("<I", content, 8)[0] + 1
    struct.pack_into("<II", content, 8, newer, newer ^ 0xFFFFFFFF)
    path.write_bytes(content)
