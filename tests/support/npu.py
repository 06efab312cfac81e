"""The xdna backend on the simulated NPU of tests/unit/plugins/xdna."""

import struct

from support.command import build_folder


def write_kernel(folder, tokens=32, inputs=64, outputs=32):
    folder.mkdir(parents=True, exist_ok=True)
    name = f"{tokens}x{inputs}x{outputs}_8x32x32_1c"
    (folder / f"final_{name}.xclbin").write_text(f"MLIR_AIE {tokens} {inputs} {outputs} 8 32 32 1")
    (folder / f"insts_{name}.txt").write_bytes(
        struct.pack("<4I", 0x06030100, tokens, inputs, outputs)
    )
    return folder


def settings(kernels, **options):
    options |= {
        "driver": str(build_folder() / "tests/plugins/xdna_simulator.driver"),
        "kernels": str(kernels),
    }
    return {"use.backend": "xdna"} | {f"plugin.xdna.{key}": it for key, it in options.items()}
