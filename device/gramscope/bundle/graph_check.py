"""Refuses an ONNX file that reaches beyond itself, for data in other files or for custom code.

A device has no `onnx` package, so this walks the protocol buffer itself, copying nothing.
"""

import itertools
from collections.abc import Iterator
from importlib.resources import files

_STANDARD_OPERATORS = frozenset(files(__package__).joinpath("operators.txt").read_bytes().split())
_STANDARD_DOMAINS = (b"", b"ai.onnx", b"ai.onnx.ml")

# From onnx.proto: for each message, the fields that can lead to a node or a tensor.
_LEADS_TO = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_OPERATOR, _DOMAIN = 4, 7
_EXTERNAL_DATA, _DATA_LOCATION = 13, 14
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_MOST_FIELDS = 500_000
_DEEPEST = 32
_NOT_ONNX = "is not an ONNX file"


def check_graph(onnx: bytes) -> None:
    """Raises `ValueError`, with words that follow the file's name."""
    if onnx[4:8] == b"ORTM":  # ONNX Runtime would read it as another format, which we don't check.
        raise ValueError(_NOT_ONNX)
    _check_message("model", memoryview(onnx), itertools.count(), 0)


def _check_message(kind: str, message: memoryview, count: Iterator[int], depth: int) -> None:
    for number, value in _fields(message):
        if next(count) > _MOST_FIELDS or depth > _DEEPEST:
            raise ValueError("has too many parts, or nests them too deeply")
        _check_field(kind, number, value)
        if number in _LEADS_TO[kind] and isinstance(value, memoryview):
            _check_message(_LEADS_TO[kind][number], value, count, depth + 1)


def _check_field(kind: str, number: int, value: memoryview | int) -> None:
    if kind == "tensor" and (number == _EXTERNAL_DATA or (number == _DATA_LOCATION and value)):
        raise ValueError("keeps data in another file")
    if _LEADS_TO[kind].get(number) == "function":
        raise ValueError("defines a custom operator")
    if kind == "node" and number in (_OPERATOR, _DOMAIN) and isinstance(value, memoryview):
        # TensorRT takes an unknown name for a plugin even in the standard domain.
        name = bytes(value[:80])
        if name not in (_STANDARD_OPERATORS if number == _OPERATOR else _STANDARD_DOMAINS):
            raise ValueError(f"uses a custom operator ({name.decode(errors='replace')!r})")


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview | int]]:
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        number, wire_type = divmod(key, 8)
        if not 0 < number < 2**29:  # A parser may drop the high bits, and see another field.
            raise ValueError(_NOT_ONNX)
        if wire_type == _VARINT:
            value, at = _varint(message, at)
            yield number, value
            continue
        size = _FIXED_BYTES.get(wire_type)
        if wire_type == _DELIMITED:
            size, at = _varint(message, at)
        if size is None or at + size > len(message):
            raise ValueError(_NOT_ONNX)
        yield number, message[at : at + size] if wire_type == _DELIMITED else 0
        at += size


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    """Its value, and where the next thing starts."""
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise ValueError(_NOT_ONNX)
