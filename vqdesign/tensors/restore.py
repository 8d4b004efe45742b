"""Restore a model from its quantized file."""

from functools import partial
from typing import Any

from vqdesign import progress
from vqdesign.arrays import Numbers
from vqdesign.formats.suffixes import FilePath
from vqdesign.tensors.container import decoded_model
from vqdesign.tensors.model import Model, Tensor
from vqdesign.tensors.writers import write_model


def restore(stored: Model, output: FilePath, like: FilePath | None) -> dict[str, Any]:
    """Write the model, and return the report's fields. Each tensor is decoded as it is written."""
    model, decoded = decoded_model(stored)
    size = sum(tensor.size for tensor in model.tensors.values())
    with progress.task("restore", size, "bytes") as bar:

        def counted(tensor: Tensor) -> Numbers:
            array = tensor.read()
            bar.advance(tensor.size)
            return array

        tensors = {name: t._replace(read=partial(counted, t)) for name, t in model.tensors.items()}
        files = write_model(model._replace(tensors=tensors), output, like)
    counts = {"decoded_tensors": decoded, "copied_tensors": len(tensors) - decoded}
    return {**counts, "bytes_after": size, "files": list(map(str, files))}
