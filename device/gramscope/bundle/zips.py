"""Opening ZIP archives, a bundle or the arrays inside one, with no more memory than they merit."""

import io
import math
import re
import zipfile
import zlib
from typing import BinaryIO

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, ValueError, RuntimeError)

_MOST_MEMBERS = 1000
_MOST_DIRECTORY_BYTES = 300 * _MOST_MEMBERS
_ARRAY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00(..)\{'descr': '[<|][biuf]([1248])', 'fortran_order': (?:True|False), "
    rb"'shape': \(((?:\d+,|\d+(?:, \d+)+)?)\), \} *\n",
    re.DOTALL,
)


def open_zip(file: BinaryIO) -> zipfile.ZipFile:
    """Raises one of `ZIP_ERRORS`."""
    # zipfile would build an object for each of millions of members before we could count them.
    end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    if end and end[zipfile._ECD_SIZE] > _MOST_DIRECTORY_BYTES:  # type: ignore[attr-defined]
        raise ValueError(f"it lists far more than {_MOST_MEMBERS} files")
    return zipfile.ZipFile(file)


def check_arrays(npz: bytes) -> None:
    """NumPy would allocate whatever a header claims. Raises `ValueError`, as `check_graph` does."""
    try:
        with open_zip(io.BytesIO(npz)) as archive:
            members = archive.infolist()
            sizes = [_stated_size(archive, member) for member in members]
        plain = npz.startswith(b"PK\3\4") and sizes == [member.file_size for member in members]
    except ZIP_ERRORS:
        plain = False
    if not plain or sum(member.file_size for member in members) > len(npz):
        raise ValueError("is not a plain set of arrays")


def _stated_size(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int | None:
    if member.compress_type != zipfile.ZIP_STORED:
        return None
    with archive.open(member) as file:
        header = _ARRAY_HEADER.match(file.read(1024))
    if not header or int.from_bytes(header[1], "little") != header.end() - header.end(1):
        return None
    return header.end() + int(header[2]) * math.prod(map(int, re.findall(rb"\d+", header[3])))
