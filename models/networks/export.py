"""Writes networks as a bundle, checking each graph against PyTorch."""

import logging
import shutil
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from capture_app.reconstruction.runtime.bundle import MANIFEST, WEIGHTS
from capture_app.reconstruction.runtime.networks import open_session
from capture_app.schema.bundle import BundleManifest
from capture_app.schema.provenance import Provenance
from capture_app.storage.owned_output import OwnedOutput, holds_something
from drivers.errors import UserError
from models.networks.quantise import Feeds, quantise

_TOLERANCE, _HALF_TOLERANCE = 1e-3, 3e-2


@dataclass(frozen=True)
class Graph:
    network: nn.Module
    channels: tuple[str, ...]
    multiple: int
    outputs: tuple[str, ...] = ("picture",)
    # The other inputs, with the state last: their channels, and by how much they are reduced.
    others: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    reduction: int = 1  # Of the first input.
    traced: bool = False  # For a network that torch.export cannot follow at every size, or takes a minute over.
    planes: int = 0  # In the first input, if they are not the channels themselves.
    typical: Feeds | None = None  # With such inputs, it is made to compute in integers.
    exported: Path | None = None  # The network as it was, unless it has been trained since.

    def trained(self, typical: Feeds | None = None) -> "Graph":
        return replace(self, typical=typical, exported=None)

    def example(self, rows: int, columns: int) -> dict[str, Tensor]:
        random = torch.Generator().manual_seed(0)
        shapes = {"planes": (self.planes or len(self.channels), self.reduction), **self.others}
        return {
            name: torch.rand(1, channels, rows * self.multiple // by, columns * self.multiple // by, generator=random)
            for name, (channels, by) in shapes.items()
        }


def networks_of(graphs: Mapping[str, Graph]) -> nn.ModuleDict:
    return nn.ModuleDict({name: graph.network for name, graph in graphs.items()})


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or holds_something(folder)):
        raise UserError(f"{folder} already exists and is not an empty folder. Choose another --out.")


def write_bundle(
    graphs: Mapping[str, Graph],
    folder: Path,
    announce: Callable[[str], None] = lambda _: None,
    half: bool = False,
    sources: Mapping[str, Path] | None = None,
    trainable: bool = False,
    **manifest: Any,
) -> None:
    """A bundle that fails a check never appears. `sources` are the files that the networks came from, by role.

    A `trainable` one also gets the weights, to go on from.
    """
    sources = sources or {}
    networks_of(graphs).to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    output = OwnedOutput(folder, "bundle", [MANIFEST, WEIGHTS, *(f"{name}.onnx" for name in graphs)], sources.values())
    with output.write(Provenance.of(sources, half=half), replace=True) as draft:
        for name, graph in graphs.items():
            path = draft.path / f"{name}.onnx"
            if graph.exported:
                shutil.copyfile(graph.exported, path)
                continue
            announce(f"Exporting and checking {name}.")
            write_graph(graph, path, half)
        if trainable:
            save_file(networks_of(graphs).state_dict(), draft.path / WEIGHTS)
        channels = {name: graph.channels for name, graph in graphs.items()}
        multiple, mix_multiple = graphs["step"].multiple, graphs["mix"].multiple
        BundleManifest(channels=channels, multiple=multiple, mix_multiple=mix_multiple, **manifest).save(
            draft.path / MANIFEST
        )


def write_graph(graph: Graph, path: Path, half: bool = False) -> None:
    _export(graph, path, half)
    _check(graph, path, _HALF_TOLERANCE if half else _TOLERANCE)
    if graph.typical is not None:
        quantise(path, graph.typical)


def _export(graph: Graph, path: Path, half: bool) -> None:
    inputs = graph.example(4, 6)
    rows, columns = torch.export.Dim("rows", max=512), torch.export.Dim("columns", max=512)
    scales = [graph.multiple // by for by in (graph.reduction, *(by for _, by in graph.others.values()))]
    sizes = [{2: scale * rows, 3: scale * columns} if scale > 1 else {2: rows, 3: columns} for scale in scales]
    dynamic: dict[str, Any] = (
        {"dynamic_axes": {name: {2: f"{name}_height", 3: f"{name}_width"} for name in ("planes", *graph.outputs)}}
        if graph.traced
        else {"dynamic_shapes": _nest(sizes), "external_data": False, "verbose": False}
    )
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # The exporter warns about its own internals.
        torch.onnx.export(
            graph.network.eval(),
            _nest(list(inputs.values())),
            path,
            input_names=list(inputs),
            output_names=list(graph.outputs),
            opset_version=18,
            dynamo=not graph.traced,
            **dynamic,
        )
        model = onnx.load(path)
        for item in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.value_info):
            del item.metadata_props[:]  # Stack traces, with the exporting machine's paths.
        if half:
            from onnxruntime.transformers.float16 import convert_float_to_float16

            model = convert_float_to_float16(model, keep_io_types=True)
    onnx.save(model, path)


def _nest(inputs: list[Any]) -> tuple[Any, ...]:
    """A network takes its channels, and then the other inputs as one list."""
    return (inputs[0], inputs[1:]) if len(inputs) > 1 else (inputs[0],)


@torch.no_grad()
def _check(graph: Graph, path: Path, tolerance: float) -> None:
    """At a size other than the one that it was exported at."""
    inputs = graph.example(5, 3)
    expected = graph.network(*_nest(list(inputs.values())))
    actual = open_session(path).run(None, {name: value.numpy() for name, value in inputs.items()})
    for name, ours, theirs in zip(
        graph.outputs, [expected] if torch.is_tensor(expected) else expected, actual, strict=True
    ):
        error = np.abs(theirs - ours.numpy()).max() / max(float(ours.abs().max()), 1)
        if not error <= tolerance:
            raise UserError(
                f"The exported {path.stem} differs from PyTorch by {error:.1e} in {name}, so no bundle was made."
            )
