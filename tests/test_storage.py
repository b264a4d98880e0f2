"""A saved fit that cannot be read gets a clear error."""

import json
from zipfile import ZipFile

import numpy as np
import pytest
from samples import simulate_paths

from driftvol import InputError, fit_drift, load_fit
from driftvol.storage import archive


@pytest.fixture(scope="module")
def saved_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.npz"
    fit_drift(simulate_paths(count=20), 0.1).save(path)
    return path


def test_a_truncated_or_corrupted_file_never_gives_other_numbers(saved_file, tmp_path):
    content, expected = saved_file.read_bytes(), load_fit(saved_file).summary()
    rng, path, error_count = np.random.default_rng(0), tmp_path / "fit.npz", 0
    for index in rng.integers(len(content), size=40):
        path.write_bytes(content[:index])
        with pytest.raises(InputError, match="damaged"):
            load_fit(path)
        path.write_bytes(content[:index] + bytes([content[index] ^ 0xFF]) + content[index + 1 :])
        try:
            assert load_fit(path).summary() == expected  # the byte was in unused zip metadata
        except InputError:
            error_count += 1
    assert error_count > 30


def test_a_newer_format_is_named(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT_VERSION", 99)
        fit_drift(simulate_paths(count=20), 0.1).save(tmp_path / "fit")
    with pytest.raises(InputError, match=r"format version 99.*upgrade"):
        load_fit(tmp_path / "fit")


@pytest.mark.parametrize("name", ["pathlib:Path", "driftvol.storage:Path", "driftvol.absent:Fit"])
@pytest.mark.parametrize(("version", "key"), [(1, "class"), (2, "tag")])
def test_a_file_can_name_only_storable_classes(tmp_path, name, version, key):
    manifest = json.dumps({"format_version": version, "root": {key: name, "fields": {}}})
    np.savez(tmp_path / "fit.npz", driftvol=np.frombuffer(manifest.encode(), np.uint8))
    with pytest.raises(InputError, match="is not a saved fit: "):
        load_fit(tmp_path / "fit.npz")


def test_other_archives_and_pickled_arrays_are_refused(tmp_path):
    for arrays in ({"x": np.arange(3)}, {"driftvol": np.array([{}], dtype=object)}):
        np.savez(tmp_path / "other.npz", **arrays)
        with pytest.raises(InputError, match="not a saved fit"):
            load_fit(tmp_path / "other.npz")


def test_a_huge_declared_array_is_rejected_before_allocation(saved_file, tmp_path):
    path = saved_file.copy(tmp_path / "fit.npz")
    with ZipFile(path, "a") as file, file.open("huge.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**9,)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match="declares 8,000,"):
        load_fit(path)
