"""Writing and reading `Storable` objects as .npz files, without pickle."""

import json
import math
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import ZipFile

import numpy as np

from driftvol.errors import InputError
from driftvol.files import CORRUPTION_ERRORS, write_atomically
from driftvol.numerics.arrays import Array
from driftvol.storage import Deferred, Storable, resolve
from driftvol.storage.record import Record, map_records
from driftvol.storage.tags import CLASSES, find_tag
lazy from driftvol.storage.migration.format1 import migrate_record

FORMAT_VERSION = 2
MAX_EXPANDED_BYTES = 500_000_000  # the documented limit, for a fit that was compressed afterwards
_MANIFEST = "driftvol"


def write_archive(root: Storable, path: str | Path) -> None:
    """Write `root` to `path` atomically: its arrays, and a JSON manifest of everything else."""
    arrays: dict[int, tuple[str, Array]] = {}
    manifest = json.dumps({"format_version": FORMAT_VERSION, "root": _encode(root, arrays)})
    members: Any = dict(arrays.values()) | {_MANIFEST: np.frombuffer(manifest.encode(), np.uint8)}
    # Given a stream, NumPy does not append ".npz" to the name.
    with write_atomically(path) as temporary, temporary.open("wb") as stream:
        np.savez(stream, allow_pickle=False, **members)


def read_archive(path: str | Path) -> Any:
    """Read what this or an earlier version of `write_archive` wrote.

    Raises
    ------
    InputError
        If the file is corrupted, is of another kind, or has a newer format version.
    """
    with Path(path).open("rb") as stream:
        try:
            _require_stored_sizes(Path(path))
            with np.lib.npyio.NpzFile(stream) as archive:
                manifest = json.loads(archive[_MANIFEST].tobytes())
                version = manifest["format_version"]
                if version <= FORMAT_VERSION:
                    root = _decode(manifest["root"], cache(archive.__getitem__))
                    root = map_records(migrate_record, root) if version == 1 else root
                    return map_records(_build_object, root)
        except (*CORRUPTION_ERRORS, AttributeError, IndexError, TypeError) as error:
            raise InputError(f"{path} is damaged or is not a saved fit: {error}") from None
    raise InputError(
        f"{path} has format version {version}, and this driftvol reads up to {FORMAT_VERSION}: "
        "upgrade driftvol"
    )


def _require_stored_sizes(path: Path) -> None:
    """Raise ValueError, before any allocation, if the arrays declare more bytes than are stored."""
    declared_size, file_size = 0, path.stat().st_size
    with ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                np.lib.format.read_magic(member)
                shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            declared_size += abs(math.prod(shape)) * dtype.itemsize
    if declared_size > max(file_size, MAX_EXPANDED_BYTES):
        raise ValueError(f"it declares {declared_size:,} bytes of arrays and has {file_size:,}")


def _encode(value: Any, arrays: dict[int, tuple[str, Array]]) -> Any:
    """Convert `value` to JSON. `arrays` collects each distinct array and its key, by identity."""
    match value:
        case np.ndarray():
            return {"array": arrays.setdefault(id(value), (str(len(arrays)), value))[0]}
        case np.generic():
            return value.item()
        case None | str() | int() | float():
            return value
        case list():
            return [_encode(item, arrays) for item in value]
        case tuple():
            return {"tuple": _encode(list(value), arrays)}
        case dict():
            return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
        case Deferred():
            return _encode(resolve(value), arrays)
    if (tag := find_tag(value)) is None:
        raise TypeError(f"cannot save a value of type {type(value).__name__}: it has no tag")
    names = (field.name for field in fields(value) if "transient" not in field.metadata)
    return {"tag": tag, "fields": {name: _encode(getattr(value, name), arrays) for name in names}}


def _decode(node: Any, read_array: Callable[[str], Array]) -> Any:
    """Invert `_encode`, with a `Record` for each object. Format 1 has "class" for "tag"."""
    match node:
        case list():
            return [_decode(item, read_array) for item in node]
        case {"array": key}:
            return read_array(key)
        case {"tuple": items}:
            return tuple(_decode(items, read_array))
        case {"dict": items}:
            return {key: _decode(item, read_array) for key, item in items.items()}
        case {"tag": tag, "fields": items} | {"class": tag, "fields": items}:
            return Record(tag, **_decode({"dict": items}, read_array))
    return node


def _build_object(record: Record) -> Storable:
    if record.tag not in CLASSES:
        raise ValueError(f"it has the unknown tag {record.tag!r}")
    return resolve_name(f"driftvol.{CLASSES[record.tag]}")(**record.get_fields())
