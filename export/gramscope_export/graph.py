"""From a trained network to ONNX."""

import logging
import warnings

import onnx
import torch
from torch import nn

from gramscope.reading.geometry import Geometry
from gramscope.runtimes.interface import INPUT_NAME, OUTPUT_NAMES

_OPSET = 18
"""TensorRT 10 parses up to 20."""


def to_onnx(network: nn.Module, geometry: Geometry) -> onnx.ModelProto:
    """The number of patches is free, and so is their size unless the geometry fixes it."""
    free = {0: "patches"} if geometry.input_side_px else {0: "patches", 1: "height", 2: "width"}
    example = torch.zeros(2, *geometry.usual_input_shape, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            network,
            (example,),
            input_names=[INPUT_NAME],
            output_names=list(OUTPUT_NAMES),
            dynamic_shapes=(free,),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes a stack trace, with this machine's paths, on everything.
    graph = model.graph
    for part in (
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.value_info,
        *graph.initializer,
    ):
        part.ClearField("metadata_props")
    return model
