"""The peer: Ultralytics' YOLO11n-cls, which reads a frame as 16 patches of 224 px.

Ultralytics is AGPL and only these benchmarks use it: `pip install --no-deps ultralytics polars`.
The weights are random, which leaves the time as it is.
"""

import logging
import os
from functools import partial

import cv2
import numpy as np
import onnx
import onnxruntime
import torch
import yaml
from onnxruntime import quantization

from gramscope.runtimes.openvino import import_openvino
from gramscope.runtimes.selection import usable_cores

os.environ |= {"YOLO_OFFLINE": "True", "YOLO_AUTOINSTALL": "False", "YOLO_VERBOSE": "False"}

PATCHES, SIDE_PX, CLASSES = 16, 224, 8


def build():
    from ultralytics import YOLO
    from ultralytics.nn.tasks import ClassificationModel

    torch.manual_seed(0)
    peer = YOLO("yolo11n-cls.yaml")
    ClassificationModel.reshape_outputs(peer.model, CLASSES)
    peer.model.names = {index: str(index) for index in range(CLASSES)}
    # Identical batch norms would let an exporter merge layers that a trained model keeps apart.
    for layer in peer.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for values in (layer.weight, layer.running_var):
                values.data.uniform_(0.8, 1.6)
            for values in (layer.bias, layer.running_mean):
                values.data.normal_(0, 0.1)
    return peer


def cut(frame):
    return [patch for row in np.array_split(frame, 4) for patch in np.array_split(row, 4, axis=1)]


def _batch(frame):
    return cv2.dnn.blobFromImages(cut(frame), 1 / 255, (SIDE_PX, SIDE_PX))


def _export(frame, folder):
    """The ONNX files, FP32 and INT8."""
    batch, fp32, int8 = _batch(frame), folder / "peer.onnx", folder / "peer-int8.onnx"
    network = build().model.eval().fuse()
    network.model[-1].export = True
    example = (torch.from_numpy(batch),)
    torch.onnx.export(network, example, fp32, input_names=["images"], verbose=False)
    feeds = iter([{"images": batch}])
    reader = type("Reader", (), {"get_next": lambda _: next(feeds, None)})()
    logging.disable(logging.WARNING)
    quantization.quantize_static(
        fp32, int8, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    return fp32, int8


def predictors(frame, folder):
    """Ultralytics' `predict()` on a list of patches, for each runtime and precision."""
    from ultralytics import YOLO

    openvino, exports = import_openvino(), {}
    names = {index: str(index) for index in range(CLASSES)}
    metadata = {"task": "classify", "batch": PATCHES, "imgsz": [SIDE_PX] * 2, "names": names}
    for precision, file in zip(("FP32", "INT8"), _export(frame, folder), strict=True):
        converted = exports[f"OpenVINO {precision}"] = folder / f"{precision}_openvino_model"
        converted.mkdir()
        openvino.save_model(openvino.Core().read_model(file), converted / "peer.xml", False)
        (converted / "metadata.yaml").write_text(yaml.safe_dump(metadata))
        graph = onnx.load(file)
        onnx.helper.set_model_props(graph, {key: str(value) for key, value in metadata.items()})
        exports[f"ONNX {precision}"] = folder / f"{precision}.onnx"
        onnx.save(graph, exports[f"ONNX {precision}"])
    return {
        name: partial(YOLO(path, task="classify").predict, imgsz=SIDE_PX, verbose=False)
        for name, path in exports.items()
    }


def bare_int8_networks(frame, folder):
    """A call for each runtime that runs the INT8 network alone, on input made beforehand."""
    batch, int8 = _batch(frame), _export(frame, folder)[1]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    # A spinning thread would take a core from whatever is timed next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(int8, options)
    request = import_openvino().Core().compile_model(int8, "CPU").create_infer_request()
    return {
        "ONNX Runtime": lambda: session.run(None, {"images": batch}),
        "OpenVINO": lambda: request.infer(batch, share_inputs=True),
    }
