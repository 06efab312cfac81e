"""Reads a GGUF file into dictionaries, to be changed and written again."""

from typing import NamedTuple

import gguf
import numpy as np

Type = gguf.GGMLQuantizationType


class Tensor(NamedTuple):
    data: np.ndarray  # floats, or rows of bytes
    type: Type = Type.F32


class Contents:
    def __init__(self, path):
        reader = gguf.GGUFReader(path)
        fields = [field for field in reader.fields.values() if not field.name.startswith("GGUF.")]
        self._types = {field.name: field.types for field in fields}
        self.settings = {field.name: field.contents() for field in fields}
        self.tensors = {t.name: Tensor(np.array(t.data), t.tensor_type) for t in reader.tensors}

    def fuse(self, whole, *parts):
        """In each layer that has the matrices `parts`, puts one in their place."""
        for layer in self._layers_with(parts[0]):
            for ending in ("weight", "bias"):
                if f"{layer}{parts[0]}.{ending}" in self.tensors:
                    taken = [self.tensors.pop(f"{layer}{part}.{ending}") for part in parts]
                    rows = np.concatenate([tensor.data for tensor in taken])
                    self.tensors[f"{layer}{whole}.{ending}"] = Tensor(rows, taken[0].type)

    def split(self, whole, first, second, second_rows):
        for layer in self._layers_with(whole):
            data, kind = self.tensors.pop(f"{layer}{whole}.weight")
            self.tensors[f"{layer}{first}.weight"] = Tensor(data[:-second_rows], kind)
            self.tensors[f"{layer}{second}.weight"] = Tensor(data[-second_rows:], kind)

    def rename(self, old, new):
        """In the names of settings and tensors, and in the architecture. None drops them."""
        assert any(old in name for name in [*self.settings, *self.tensors]), f"nothing has {old}"
        for named in (self.settings, self._types, self.tensors):
            for name in [name for name in named if old in name]:
                value = named.pop(name)
                if new is not None:
                    named[name.replace(old, new)] = value
        if self.settings["general.architecture"] == old:
            self.settings["general.architecture"] = new

    def _layers_with(self, matrix):
        ending = f"{matrix}.weight"
        layers = [name.removesuffix(ending) for name in self.tensors if name.endswith(f".{ending}")]
        assert layers, f"no layer has {matrix}"
        return layers

    def writer(self, path, **options):
        """With the settings added, and no tensor."""
        settings = dict(self.settings)
        writer = gguf.GGUFWriter(path, settings.pop("general.architecture"), **options)
        for key, value in settings.items():
            types = self._types.get(key) or [gguf.GGUFValueType.get_type(value)]
            if isinstance(value, list) and types[0] != gguf.GGUFValueType.ARRAY:
                types = [gguf.GGUFValueType.ARRAY, *types]
            writer.add_key_value(key, value, *types)
        return writer

    def write(self, path, **options):
        """Returns the path. `options` are GGUFWriter's."""
        writer = self.writer(path, **options)
        for name, tensor in self.tensors.items():
            writer.add_tensor(name, tensor.data, raw_dtype=tensor.type)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path
