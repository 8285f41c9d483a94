"""libcuda, as cuda.h declares it. Arguments really pass through C calls."""

import ctypes
import itertools
import threading
from ctypes import CFUNCTYPE, POINTER, c_int, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np

OUT_OF_MEMORY, NO_DEVICE = 2, 100
_NAMES = {OUT_OF_MEMORY: b"CUDA_ERROR_OUT_OF_MEMORY", NO_DEVICE: b"CUDA_ERROR_NO_DEVICE"}
_HANDLE, _INT = POINTER(c_void_p), POINTER(c_int)
_SIGNATURES = {
    "cuInit": [c_uint],
    "cuGetErrorName": [c_int, POINTER(ctypes.c_char_p)],
    "cuDeviceGet": [_INT, c_int],
    "cuDeviceGetName": [c_void_p, c_int, c_int],
    "cuDeviceGetAttribute": [_INT, c_int, c_int],
    "cuDevicePrimaryCtxRetain": [_HANDLE, c_int],
    "cuDevicePrimaryCtxRelease_v2": [c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuStreamCreate": [_HANDLE, c_uint],
    "cuStreamSynchronize": [c_void_p],
    "cuStreamDestroy_v2": [c_void_p],
    "cuMemAllocHost_v2": [_HANDLE, c_size_t],
    "cuMemFreeHost": [c_void_p],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemFree_v2": [c_uint64],
    "cuMemcpyHtoDAsync_v2": [c_uint64, c_void_p, c_size_t, c_void_p],
    "cuMemcpyDtoHAsync_v2": [c_void_p, c_uint64, c_size_t, c_void_p],
}
# Beyond 32 bits, so that a handle passed as a C int is caught.
_CONTEXT = 0x7F00_0000_0000


class Driver:
    """Work on a stream happens only when the stream is waited for."""

    def __init__(self):
        self.name, self.capability = "Orin", (8, 7)
        self.failing, self.misuses = {}, []
        self.pinned, self.memory, self.streams, self.retained = {}, {}, {}, 0
        self._handles = itertools.count(_CONTEXT + (1 << 32), 1 << 32)
        self._thread, self._initialised = threading.local(), False
        for name, arguments in _SIGNATURES.items():
            function = CFUNCTYPE(c_int, *arguments)(self._guarded(name))
            function.argtypes = None  # A loaded library doesn't know its signatures either.
            callback = ctypes.cast(function, c_void_p)
            setattr(self, name, ctypes.CDLL(None)._FuncPtr(callback.value))
            setattr(self, f"_keep_{name}", function)

    def require_context(self):
        assert self.retained and getattr(self._thread, "context", None) == _CONTEXT, "no context"

    def _guarded(self, name):
        def call(*arguments):
            try:
                assert self._initialised or name in ("cuInit", "cuGetErrorName")
                if name.startswith(("cuMem", "cuStream")):
                    self.require_context()
                return self.failing.get(name) or getattr(self, f"_{name}")(*arguments) or 0
            except (AssertionError, KeyError, ValueError) as error:
                self.misuses.append(f"{name}: {error!r}")
                return 1

        return call

    def _cuInit(self, flags):
        assert flags == 0
        self._initialised = True

    def _cuGetErrorName(self, status, name):
        name[0] = _NAMES.get(status)

    def _cuDeviceGet(self, device, ordinal):
        device[0] = ordinal

    def _cuDeviceGetName(self, name, length, device):
        assert len(self.name) < length
        ctypes.memmove(name, self.name.encode() + b"\0", len(self.name) + 1)

    def _cuDeviceGetAttribute(self, value, attribute, device):
        value[0] = dict(zip((75, 76), self.capability, strict=True))[attribute]

    def _cuDevicePrimaryCtxRetain(self, context, device):
        context[0] = _CONTEXT
        self.retained += 1

    def _cuDevicePrimaryCtxRelease_v2(self, device):
        assert self.retained
        self.retained -= 1

    def _cuCtxSetCurrent(self, context):
        self._thread.context = context

    def _cuStreamCreate(self, stream, flags):
        stream[0] = next(self._handles)
        self.streams[stream[0]] = []

    def _cuStreamSynchronize(self, stream):
        while self.streams[stream]:
            self.streams[stream].pop(0)()

    def _cuStreamDestroy_v2(self, stream):
        del self.streams[stream]

    def _cuMemAllocHost_v2(self, pointer, size):
        block = np.zeros(size, np.uint8)
        pointer[0] = block.ctypes.data
        self.pinned[pointer[0]] = block

    def _cuMemFreeHost(self, pointer):
        del self.pinned[pointer]

    def _cuMemAlloc_v2(self, pointer, size):
        pointer[0] = next(self._handles)
        self.memory[pointer[0]] = np.zeros(size, np.uint8)

    def _cuMemFree_v2(self, pointer):
        del self.memory[pointer]

    def _cuMemcpyHtoDAsync_v2(self, target, source, size, stream):
        self._copy(self.memory[target], self.pinned[source], size, stream)

    def _cuMemcpyDtoHAsync_v2(self, target, source, size, stream):
        self._copy(self.pinned[target], self.memory[source], size, stream)

    def _copy(self, target, source, size, stream):
        assert size <= min(len(target), len(source))
        self.streams[stream].append(lambda: np.copyto(target[:size], source[:size]))
