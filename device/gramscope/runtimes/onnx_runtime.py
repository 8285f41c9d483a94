"""ONNX Runtime, on the CPU or through its CUDA and TensorRT providers."""

from typing import Any

import onnxruntime

from gramscope.errors import RuntimeUnavailableError
from gramscope.images.decoding import Pixels
from gramscope.runtimes.interface import INPUT_NAME, OUTPUT_NAMES, Network, Outputs

_ERRORS_ONLY = 3


class OnnxRuntimeSession:
    def __init__(self, network: Network, provider: str = "CPUExecutionProvider") -> None:
        self.batch_size = 4 if provider == "CPUExecutionProvider" else 16
        if provider not in onnxruntime.get_available_providers():
            raise RuntimeUnavailableError(
                f"this ONNX Runtime has no {provider}; replace the onnxruntime package with an "
                "onnxruntime-gpu that has it"
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _ERRORS_ONLY
        providers: list[Any] = [provider]
        if provider == "TensorrtExecutionProvider":
            providers = [(provider, self._tensorrt_options(network)), "CUDAExecutionProvider"]
        self._session = onnxruntime.InferenceSession(
            network.onnx, options, providers=providers, enable_fallback=False
        )
        # Left alone, ONNX Runtime moves to the CPU with only a warning when a provider fails.
        self._session.disable_fallback()
        if self._session.get_providers()[0] != provider:
            raise RuntimeUnavailableError(
                f"{provider} did not start; check that the CUDA, cuDNN and TensorRT versions are "
                "those that this onnxruntime-gpu was built for"
            )

    def run(self, stain: Pixels) -> Outputs:
        return Outputs(*self._session.run(OUTPUT_NAMES, {INPUT_NAME: stain}))

    def _tensorrt_options(self, network: Network) -> dict[str, Any]:
        def shape(*sizes: int) -> str:
            return f"{INPUT_NAME}:{'x'.join(map(str, sizes))}"

        smallest, largest = network.geometry.input_shape_range
        cache = network.cache_dir / f"onnxruntime-{onnxruntime.__version__}" / network.sha256
        cache.mkdir(parents=True, exist_ok=True)
        return {
            "trt_engine_cache_enable": True,
            "trt_engine_cache_path": str(cache),
            "trt_int8_enable": network.quantized,
            "trt_profile_min_shapes": shape(1, *smallest),
            "trt_profile_opt_shapes": shape(self.batch_size, *network.geometry.usual_input_shape),
            "trt_profile_max_shapes": shape(self.batch_size, *largest),
        }
