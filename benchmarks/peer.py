"""The peer: Ultralytics' YOLO11n-cls, which reads a frame as 16 patches of 224 px.

Ultralytics is AGPL and only these benchmarks use it: `pip install --no-deps ultralytics polars`.
The weights are random, which leaves the time as it is.
"""

import logging
import os

import cv2
import numpy as np
import onnxruntime
import torch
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


def bare_int8_networks(frame, folder):
    """A call for each runtime that runs the INT8 network alone, on input made beforehand."""
    batch = cv2.dnn.blobFromImages(cut(frame), 1 / 255, (SIDE_PX, SIDE_PX))
    fp32, int8 = folder / "peer.onnx", folder / "peer-int8.onnx"
    if not int8.exists():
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
