"""The container of saved indexes: an uncompressed ``.npz`` whose arrays are aligned, so that they can be mapped."""

import contextlib
import io
import json
import math
import mmap
import os
import secrets
import shutil
import struct
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nearwise._arrays import Array
from nearwise._core import engine_bytes
from nearwise._version import FORMAT_VERSION, check_format

_HEADER = "nearwise.json"
_MOST_HEADER_BYTES = 1 << 26
_ALIGNMENT = 64
_LOCAL_HEADER = struct.Struct("<26xHH")  # of a zip member: it ends with the lengths of the name and of the extra field
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD = struct.Struct("<HH")
_PADDING_ID = 0xD935  # which zipalign uses for the same end
_DTYPES = {np.dtype(code).newbyteorder("<").str for code in "?bBhHiIqQefd"}


class DamagedError(ValueError):
    """Says what is wrong with a file's contents."""


def write(path: "str | os.PathLike[str]", header: dict[str, Any], arrays: dict[str, Array], n_jobs: int | None) -> None:
    """Into a file beside it, which then takes its place. So the old one stays whole until the new one is."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {os.fspath(path)!r}: there is no such folder")
    try:
        with draft.open("xb") as file:
            _write_members(file, header, arrays, n_jobs)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _write_members(file: BinaryIO, header: dict[str, Any], arrays: dict[str, Array], n_jobs: int | None) -> None:
    listed = {}
    with zipfile.ZipFile(file, "w") as archive:
        for name, given in arrays.items():
            array, member = np.ascontiguousarray(given), zipfile.ZipInfo(f"{name}.npy")
            # NumPy's own header is a multiple of the alignment.
            padding = (
                -(file.tell() + _LOCAL_HEADER.size + len(member.filename) + _ZIP64_FIELD_BYTES + _PADDING_FIELD.size)
                % _ALIGNMENT
            )
            member.extra = _PADDING_FIELD.pack(_PADDING_ID, padding) + bytes(padding)
            with archive.open(member, "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)
            listed[name] = {
                "dtype": array.dtype.str,
                "shape": array.shape,
                "checksum": engine_bytes.checksum(array, None, n_jobs),
            }
        text = json.dumps({**header, "version": FORMAT_VERSION, "arrays": listed}, indent=1)
        archive.writestr(zipfile.ZipInfo(_HEADER), text)


class Archive:
    """A file's header, and its arrays on demand. Each is checked against its checksum before it is handed out."""

    def __init__(self, path: "str | os.PathLike[str]", is_mapped: bool, n_jobs: int | None) -> None:
        self._is_mapped, self._n_jobs = is_mapped, n_jobs
        with open(path, "rb") as file:
            try:
                with zipfile.ZipFile(file) as archive:
                    self._members = {member.filename: member for member in archive.infolist()}
                    self.header = self._read_header(archive)
            except (zipfile.BadZipFile, NotImplementedError, RuntimeError, OSError, EOFError) as error:
                raise DamagedError(f"it is cut short, damaged or of another kind ({error})") from None
            self._memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        check_format(self.header["version"], "it")

    def _read_header(self, archive: zipfile.ZipFile) -> dict[str, Any]:
        member = self._members.get(_HEADER)
        if member is None or member.compress_type != zipfile.ZIP_STORED or member.file_size > _MOST_HEADER_BYTES:
            raise DamagedError(f"it has no uncompressed {_HEADER}, so it was not written by an index's save")
        return dict(json.load(io.BytesIO(archive.read(member))))

    def __contains__(self, name: str) -> bool:
        return name in self.header["arrays"]

    def __getitem__(self, name: str) -> Array:
        listed, member = self.header["arrays"][name], self._members[f"{name}.npy"]
        if listed["dtype"] not in _DTYPES or not all(type(length) is int and length >= 0 for length in listed["shape"]):
            raise DamagedError(f"its array {name} has no valid dtype and shape")
        size = math.prod(listed["shape"]) * np.dtype(listed["dtype"]).itemsize
        end = (
            member.header_offset
            + _LOCAL_HEADER.size
            + sum(_LOCAL_HEADER.unpack_from(self._memory, member.header_offset))
        )
        end += member.file_size
        # The core may read one vector past an array's end.
        if member.header_offset < 0 or size > member.file_size or end + _ALIGNMENT > len(self._memory):
            raise DamagedError(f"its array {name} is cut short")
        stored = np.frombuffer(self._memory, np.uint8, size, end - size)
        # A tool that rewrote the zip may have moved it.
        copy = None if self._is_mapped and (end - size) % _ALIGNMENT == 0 else engine_bytes.aligned_bytes(size)
        if engine_bytes.checksum(stored, copy, self._n_jobs) != listed["checksum"]:
            raise DamagedError(f"its array {name} is damaged: the checksum differs")
        return np.ndarray(listed["shape"], listed["dtype"], stored if copy is None else copy)
