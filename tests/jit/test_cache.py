"""The disk cache of kernels, and the releases of Numba whose private names it relies on."""

import tomllib
from pathlib import Path

import numba
import pytest
from packaging.requirements import Requirement

from quincunx.jit import cache
from quincunx.jit.compile import kernel

DAMAGE = {
    "emptied": lambda data: b"",
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: data[:200] + bytes(len(data) - 200),
    "still a pickle": lambda data: data.replace(b"\x7fELF", b"\x7fELG").replace(b"twice", b"twine"),
}


def new_kernel():
    def twice(x):
        return 2 * x

    twice.__module__ = "quincunx.arrays"  # only the package's own code is cached
    return kernel(twice)


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="this is about compiled code")
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again_and_replaced(damage, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    new_kernel()(1)
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    for hits in (0, 1):
        twice = new_kernel()
        assert (twice(21), len(twice.stats.cache_hits)) == (42, hits)


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="this is about compiled code")
def test_a_folder_that_cannot_be_written_is_read_and_the_users_takes_the_rest(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "image"))
    monkeypatch.setattr(cache, "users_folder", lambda: tmp_path / "home")
    new_kernel()(1)
    write = Path.write_bytes

    def write_at_home(path, data):  # file modes would not stop root
        if "image" in path.relative_to(tmp_path).parts:
            raise PermissionError
        write(path, data)

    monkeypatch.setattr(cache, "is_writable", lambda folder: False)
    monkeypatch.setattr(Path, "write_bytes", write_at_home)
    for hits in (1, 2):
        twice = new_kernel()
        assert (twice(21), twice(0.5), len(twice.stats.cache_hits)) == (42, 1, hits)
    assert len(list((tmp_path / "home").iterdir())) == 1


def test_numba_is_capped_and_the_release_under_test_is_allowed():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (allowed,) = (
        r.specifier for r in map(Requirement, project["dependencies"]) if r.name == "numba"
    )
    assert numba.__version__ in allowed
    assert "<" in {clause.operator for clause in allowed}
