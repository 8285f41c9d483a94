"""The runtimes that Gramscope knows, and the variants that suit each."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

from gramscope.bundle.manifest import VariantName
from gramscope.runtimes.interface import Network, Session


@dataclass(frozen=True)
class Runtime:
    module: str
    """The library that it needs."""
    remedy: str
    """How to get that library."""
    variants: tuple[VariantName, ...]
    open: Callable[[Network], Session]

    def location(self) -> str | None:
        """Where the library is installed, if it is, found without the cost of importing it."""
        spec = find_spec(self.module)
        return spec.origin if spec else None


def _onnxruntime(provider: str) -> Callable[[Network], Session]:
    def open_session(network: Network) -> Session:
        from gramscope.runtimes.onnx_runtime import OnnxRuntimeSession

        return OnnxRuntimeSession(network, provider)

    return open_session


def _openvino(network: Network) -> Session:
    from gramscope.runtimes.openvino import OpenVinoSession

    return OpenVinoSession(network)


_GPU_BUILD = "replace the onnxruntime package with onnxruntime-gpu"

RUNTIMES = {
    "onnxruntime-tensorrt": Runtime(
        "onnxruntime",
        _GPU_BUILD,
        ("int8-tensorrt", "fp16", "fp32"),
        _onnxruntime("TensorrtExecutionProvider"),
    ),
    "onnxruntime-cuda": Runtime(
        "onnxruntime", _GPU_BUILD, ("fp16", "fp32"), _onnxruntime("CUDAExecutionProvider")
    ),
    "openvino": Runtime("openvino", "pip install openvino (x86-64)", ("int8", "fp32"), _openvino),
    "onnxruntime": Runtime(
        "onnxruntime",
        "pip install onnxruntime",
        ("int8", "fp32"),
        _onnxruntime("CPUExecutionProvider"),
    ),
}
