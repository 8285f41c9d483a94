"""The part of TensorRT's API that versions 10.3 and 11 share. ONNX Runtime does the arithmetic."""

import enum
import json
from types import ModuleType, SimpleNamespace

import numpy as np
import onnxruntime

_DTYPES = {"tensor(uint8)": np.uint8, "tensor(float)": np.float32, "tensor(float16)": np.float16}


def _open(onnx):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])


class TensorRt(ModuleType):
    TensorIOMode = enum.Enum("TensorIOMode", "NONE INPUT OUTPUT")
    BuilderFlag = enum.Enum("BuilderFlag", "TF32")

    class Logger:
        ERROR = 1

        def __init__(self, severity):
            pass

    def __init__(self, version, driver):
        super().__init__("tensorrt")
        self.__version__, self.driver, self.builds = version, driver, 0
        self.__spec__ = SimpleNamespace(origin=__file__)

    @property
    def NetworkDefinitionCreationFlag(self):
        return SimpleNamespace(STRONGLY_TYPED=1 if self.__version__.startswith("10.") else 0)

    def nptype(self, dtype):
        return _DTYPES[dtype]

    def Builder(self, logger):
        self.driver.require_context()
        return _Builder(self)

    def OnnxParser(self, network, logger):
        def parse(onnx):
            network.onnx = onnx
            return True

        return SimpleNamespace(parse=parse)

    def Runtime(self, logger):
        return SimpleNamespace(deserialize_cuda_engine=self._deserialize)

    def plan(self, onnx, shapes, outputs=None):
        """`outputs` renames the graph's."""
        header = {"for": self._machine(), "shapes": shapes, "outputs": outputs, "size": len(onnx)}
        return json.dumps(header).encode() + b"\n" + onnx

    def _machine(self):
        return [self.__version__, *self.driver.capability]

    def _deserialize(self, plan):
        self.driver.require_context()
        text, _, onnx = bytes(plan).partition(b"\n")
        header = json.loads(text) if onnx else {}
        if header.get("for") != self._machine() or header["size"] != len(onnx):
            return None
        return _Engine(self, _open(onnx), header)


class _Builder:
    def __init__(self, trt):
        self._trt = trt

    def create_network(self, flags):
        assert flags == 1 << self._trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return SimpleNamespace()

    def create_optimization_profile(self):
        shapes = {}
        return SimpleNamespace(shapes=shapes, set_shape=lambda n, *each: shapes.update({n: each}))

    def create_builder_config(self):
        profiles, flags = [], {TensorRt.BuilderFlag.TF32}
        methods = {"add_optimization_profile": profiles.append, "clear_flag": flags.remove}
        return SimpleNamespace(profiles=profiles, **methods)

    def build_serialized_network(self, network, config):
        self._trt.builds += 1
        return memoryview(self._trt.plan(network.onnx, config.profiles[0].shapes["stain"]))


class _Engine:
    def __init__(self, trt, session, header):
        self.trt, self.session, self.shapes = trt, session, header["shapes"]
        outputs = session.get_outputs()
        self.outputs = header["outputs"] or [output.name for output in outputs]
        types = (each.type for each in (*session.get_inputs(), *outputs))
        self._types = dict(zip(["stain", *self.outputs], types, strict=True))
        self.num_io_tensors = len(self._types)
        one = session.run(None, {"stain": np.zeros(self.shapes[0], np.uint8)})
        self.row_shapes = {n: row.shape[1:] for n, row in zip(self.outputs, one, strict=True)}

    def get_tensor_name(self, index):
        return list(self._types)[index]

    def get_tensor_mode(self, name):
        return TensorRt.TensorIOMode["OUTPUT" if name in self.outputs else "INPUT"]

    def get_tensor_dtype(self, name):
        return self._types[name]

    def create_execution_context(self):
        return _Context(self)


class _Context:
    def __init__(self, engine):
        self._engine, self._driver = engine, engine.trt.driver
        self._shape, self._addresses = (-1, -1, -1, 3), {}

    def set_input_shape(self, name, shape):
        least, _, most = self._engine.shapes
        if fits := name == "stain" and all(np.clip(shape, least, most) == shape):
            self._shape = tuple(shape)
        return fits

    def get_tensor_shape(self, name):
        return self._shape if name == "stain" else (self._shape[0], *self._engine.row_shapes[name])

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return True

    def execute_async_v3(self, stream_handle):
        self._driver.require_context()
        memory = {name: self._driver.memory[address] for name, address in self._addresses.items()}
        shape = self._shape

        def kernels():
            stain = memory["stain"][: np.prod(shape)].reshape(shape)
            results = self._engine.session.run(None, {"stain": stain})
            for name, result in zip(self._engine.outputs, results, strict=True):
                np.copyto(memory[name][: result.nbytes], result.ravel().view(np.uint8))

        self._driver.streams[stream_handle].append(kernels)
        return len(memory) == self._engine.num_io_tensors
