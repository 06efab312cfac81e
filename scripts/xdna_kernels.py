#!/usr/bin/env python3
"""Makes the xdna backend's kernel files for a model's shapes, with the mlir-aie toolchain.

scripts/xdna_kernels.py MODEL --mlir-aie CHECKOUT --npu strix

MODEL is a GGUF file or a Hugging Face folder. Set up mlir-aie's environment first.
"""

import argparse
import json
import math
import shlex
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

DESIGN = "programming_examples/basic/matrix_multiplication/whole_array"
# The commit whose Makefile the commands below are written for. Later ones have reworked it.
COMMIT = "02979d3d3ec12f6e35e021b01a605e89298287d6"
# mlir-aie's name for each NPU, and its columns of cores.
NPUS = {"phoenix": ("npu", 4), "strix": ("npu2", 8)}
# One core's share of the tokens, the inputs and the outputs. Four rows of cores share the tokens.
TILE = (64, 64, 32)
TOKENS = 4 * TILE[0]
# A transfer repeats once for each tile of outputs that a column computes, and at most so often.
MOST_REPEATS = 64
# The bytes of GGUF's plain values, by type. 8 is a string and 9 a list.
VALUE_BYTES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}

Tensors = Iterator[tuple[str, list[int]]]


def number(file: BinaryIO, form: str) -> int:
    return int(struct.unpack("<" + form, file.read(struct.calcsize(form)))[0])


def skip_value(file: BinaryIO, kind: int) -> None:
    if kind == 9:
        item = number(file, "I")
        for _ in range(number(file, "Q")):
            skip_value(file, item)
    else:
        size = number(file, "Q") if kind == 8 else VALUE_BYTES[kind]
        if len(file.read(size)) < size:
            raise ValueError("it ends early")


def gguf_tensors(path: Path) -> Tensors:
    with path.open("rb") as file:
        if file.read(8)[:4] != b"GGUF":
            raise ValueError("it is no GGUF file")
        tensors, keys = number(file, "Q"), number(file, "Q")
        for _ in range(keys):
            skip_value(file, 8)
            skip_value(file, number(file, "I"))
        for _ in range(tensors):
            name = file.read(number(file, "Q")).decode()
            yield name, [number(file, "Q") for _ in range(number(file, "I"))][::-1]
            file.read(12)


def folder_tensors(folder: Path) -> Tensors:
    for path in folder.glob("*.safetensors"):
        with path.open("rb") as file:
            for name, entry in json.loads(file.read(number(file, "Q"))).items():
                yield name, entry.get("shape", [])


def kernel_width(outputs: int, columns: int) -> int:
    """The backend cuts a wider matrix into strips. Equal ones need the least padding."""
    across = TILE[2] * columns
    repeats = math.ceil(outputs / across)
    return math.ceil(repeats / math.ceil(repeats / MOST_REPEATS)) * across


def kernel_shapes(tensors: Tensors, columns: int) -> list[tuple[int, int]]:
    """(inputs, outputs) for each matrix of a layer, and a square. The backend takes the best."""
    matrices = [
        shape
        for name, shape in tensors
        if len(shape) == 2 and min(shape) >= 32 and ("blk." in name or ".layers." in name)
    ]
    if not matrices:
        raise ValueError("it has no layers with matrices")
    widths = [inputs for _, inputs in matrices]
    hidden = max(widths, key=widths.count)
    matrices.append([hidden, hidden])
    return sorted({(k + -k % TILE[1], kernel_width(n, columns)) for n, k in matrices})


def build(inputs: int, outputs: int, options: argparse.Namespace) -> None:
    device, columns = NPUS[options.npu]
    name = f"{TOKENS}x{inputs}x{outputs}_{'x'.join(map(str, TILE))}_{columns}c"
    sizes = zip("MKNmkn", (TOKENS, inputs, outputs, *TILE), strict=True)
    command = ["make", "-f", str(options.mlir_aie.resolve() / DESIGN / "Makefile")]
    command += [f"{letter}={size}" for letter, size in sizes]
    command += [f"n_aie_cols={columns}", f"devicename={device}", "b_col_maj=0"]
    command += ["dtype_in=i8", "dtype_out=i32", f"build/final_{name}.xclbin"]
    print(shlex.join(command), flush=True)
    if options.dry_run:
        return
    options.output.mkdir(parents=True, exist_ok=True)
    work = Path(tempfile.mkdtemp(prefix="xdna-kernels-"))
    if subprocess.run(command, cwd=work).returncode != 0:
        sys.exit(f"mlir-aie failed to make {name}, in {work}; check that it is set up, at {COMMIT}")
    # The instructions come first, so that the backend never finds a kernel without them.
    for file in [*work.glob(f"build/insts_{name}.*"), work / f"build/final_{name}.xclbin"]:
        shutil.copy(file, options.output)
    shutil.rmtree(work)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--mlir-aie", type=Path, required=True, help=f"a checkout at {COMMIT}")
    parser.add_argument("--npu", choices=NPUS, required=True)
    parser.add_argument("--output", type=Path, default=Path.home() / ".cache/reprise/xdna")
    parser.add_argument("--dry-run", action="store_true", help="only print the commands")
    options = parser.parse_args()
    if not (options.dry_run or (options.mlir_aie / DESIGN / "Makefile").exists()):
        sys.exit(f"{options.mlir_aie} lacks {DESIGN}; check out Xilinx/mlir-aie at {COMMIT}")
    read = folder_tensors if options.model.is_dir() else gguf_tensors
    try:
        shapes = kernel_shapes(read(options.model), NPUS[options.npu][1])
    except (OSError, ValueError, KeyError, MemoryError, OverflowError, struct.error) as error:
        sys.exit(f"cannot read {options.model}: {error}; give a GGUF file or a model's folder")
    for inputs, outputs in shapes:
        build(inputs, outputs, options)


if __name__ == "__main__":
    main()
