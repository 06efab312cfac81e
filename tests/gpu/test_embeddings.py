"""A model of embeddings on the GPU. Its heads are smaller than any that CUDA has a kernel for."""

import numpy as np

from support import gpu, tiny_bert
from support.server import Server
from support.tiny_bert import embed


@gpu.slow
def test_embeddings_agree_with_cpu(tmp_path, tmp_path_factory):
    model = tiny_bert.write_folder(tmp_path / "bert")
    texts = [" ".join("abcdefg"[i % 7] for i in range(count)) for count in [94, *range(40)]]
    settings = {"model.weights": "as-stored"}
    with Server(model, tmp_path_factory.mktemp("cpu"), settings | {"use.backend": "cpu"}) as cpu:
        wanted = embed(cpu, texts)
    with gpu.GpuServer(model, tmp_path, settings) as server:
        assert 0 < np.linalg.norm(embed(server, texts) - wanted, axis=1).max() < 0.01
        assert "on the CPU:" not in server.log()
