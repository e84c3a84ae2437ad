"""Writes the compact networks as a bundle."""

import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from capture_app.reconstruction.bundle import INPUT_PLANES, MANIFEST, Manifest
from capture_app.reconstruction.runtime import open_session
from models.compact import MULTIPLE, STATE_CHANNELS, Compact

_TOLERANCE = 1e-3


def export_bundle(model: Compact, folder: Path, description: str) -> None:
    """Checks each graph against PyTorch at a size other than the one it was traced at."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in INPUT_PLANES:
        network, path = model.get_submodule(name).eval(), folder / f"{name}.onnx"
        _export(network, _example(name, 8, 12), path)
        inputs = _example(name, 5, 9)
        with torch.no_grad():
            expected = network(*inputs.values())
        actual = open_session(path).run(None, {key: value.numpy() for key, value in inputs.items()})
        for ours, theirs in zip(expected if isinstance(expected, tuple) else [expected], actual, strict=True):
            np.testing.assert_allclose(theirs, ours.numpy(), atol=_TOLERANCE, err_msg=f"{path} differs from PyTorch")
    manifest = Manifest(description=description, multiple=MULTIPLE, planes=INPUT_PLANES)
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def _example(name: str, rows: int, columns: int) -> dict[str, Tensor]:
    inputs = {"planes": torch.rand(1, len(INPUT_PLANES[name]), rows * MULTIPLE, columns * MULTIPLE)}
    return inputs | {"state": torch.rand(1, STATE_CHANNELS, rows, columns)} if name == "step" else inputs


def _export(network: nn.Module, inputs: dict[str, Tensor], path: Path) -> None:
    rows, columns = torch.export.Dim("rows", max=256), torch.export.Dim("columns", max=256)
    sizes = {"planes": {2: MULTIPLE * rows, 3: MULTIPLE * columns}, "state": {2: rows, 3: columns}}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # The exporter warns about its own internals.
        program = torch.onnx.export(
            network,
            tuple(inputs.values()),
            input_names=list(inputs),
            dynamic_shapes=[sizes[name] for name in inputs],
            opset_version=18,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    graph = program.model.graph
    for item in (graph, *graph, *graph.inputs, *graph.outputs, *graph.initializers.values()):
        item.metadata_props.clear()  # Stack traces, with the exporting machine's paths.
    program.save(path, external_data=False)
