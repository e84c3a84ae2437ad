"""Makes an exported graph compute in 8-bit integers, which is three times as fast on a recent CPU."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnx.utils import Extractor
from onnxruntime.quantization import CalibrationMethod, QuantType, quantize_static

from capture_app.reconstruction.flow_filter.quantised import INPUT_STEP, MAP_STEP, ZERO_CODE

Feeds = Iterable[Mapping[str, np.ndarray]]  # Typical inputs, all of one size.

_BETWEEN_CONVOLUTIONS = {"Relu", "Add", "Resize", "Transpose", "Reshape"}
_CODED = {"planes": INPUT_STEP, "maps": MAP_STEP}


def quantise(path: Path, feeds: Feeds) -> None:
    """A graph that gives maps then takes its planes, and gives the maps, as codes."""
    model, nodes = onnx.load(path), []
    features: set[str] = set()
    for node in model.graph.node:
        inputs = node.input[: 1 + (node.op_type == "Add")]
        if node.op_type == "Conv" or (node.op_type in _BETWEEN_CONVOLUTIONS and features.issuperset(inputs)):
            nodes.append(node.name)
            features.update(node.output)
    coded = _CODED if "maps" in features else {}
    overrides = {
        name: [{"scale": np.array(step, np.float32), "zero_point": np.array(ZERO_CODE, np.uint8)}]
        for name, step in coded.items()
    }
    logging.disable(logging.WARNING)  # It prints its progress, and advice that does not apply.
    try:
        with redirect_stdout(StringIO()):
            quantize_static(
                model,
                path,
                SimpleNamespace(get_next=partial(next, iter(feeds), None)),
                op_types_to_quantize=["Conv", *_BETWEEN_CONVOLUTIONS],
                nodes_to_quantize=nodes,
                per_channel=True,
                reduce_range=True,  # With all 8 bits in the weights, sums overflow on x86 CPUs that lack VNNI.
                activation_type=QuantType.QUInt8,
                calibrate_method=CalibrationMethod.Percentile,
                extra_options={"TensorQuantOverrides": overrides, "CalibPercentile": 99.999},
            )
    finally:
        logging.disable(logging.NOTSET)
    if coded:
        _cut_at_codes(path)


def _cut_at_codes(path: Path) -> None:
    model = onnx.shape_inference.infer_shapes(onnx.load(path))
    sources = {node.output[0]: node.input[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    for node in model.graph.node:
        if node.op_type == "Shape":  # Or a whole tensor would be decoded just to learn its size.
            node.input[0] = sources.get(node.input[0], node.input[0])
    codes = {node.input[0]: node.output[0] for node in model.graph.node if node.input[:1] == ["planes"]}
    codes |= {node.output[0]: node.input[0] for node in model.graph.node if node.output[0] == "maps"}
    ends = ([codes.get(end.name, end.name) for end in side] for side in (model.graph.input, model.graph.output))
    onnx.save(Extractor(model).extract_model(*ends), path)
