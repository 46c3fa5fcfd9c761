import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite.binding import get_host_cpu_features

import knnlab

PREDICT = """
import numpy as np
from knnlab import KNNClassifier
from knnlab.neighbors.kernels.walk import walk
X = np.sin(np.arange(45_000.0) ** 2).reshape(-1, 30)
model = KNNClassifier(weights="distance").fit(X[20:], np.arange(1480) % 3)
result = [model.predict_proba(X[:rows]).tolist() for rows in (2, 20)]  # walked, then scanned
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the package, with nothing compiled."""
    skipped = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(knnlab.__file__).parent, tmp_path / "knnlab", ignore=skipped)


def run(code, install, **variables):
    env = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    env |= {"PYTHONPATH": str(install.parent), **variables}
    return subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip()


@pytest.mark.slow
def test_the_same_result_with_nowhere_to_cache_and_a_processor_without_wide_vectors(install):
    # A file in a folder's place stops root too, which permissions would not.
    for source in install.rglob("__init__.py"):
        source.with_name("__pycache__").touch()
    home = str(install / "__pycache__")
    variables = {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CPU_NAME": "generic"}
    printed = run(PREDICT + "print(walk.stats.cache_path, result)", install, **variables)
    here = {}
    exec(PREDICT, here)
    assert printed == f"None {here['result']}"


STORE_CHOSEN = """
import numba, numpy as np
from knnlab.neighbors.kernels.lanes import load, store_chosen
@numba.njit
def pack(values, draws, packed):
    store_chosen(packed, 1, load(values, 0, 32), load(draws, 0, 32) < 0.5)
right = 0
for draws in np.random.default_rng(0).random((1000, 32)):
    for kind in (np.float64, np.int32):
        values, packed = (draws * 1e9).astype(kind), np.zeros(34, kind)
        pack(values, draws, packed)
        expected = [0, *values[draws < 0.5]]
        right += packed[: len(expected)].tolist() == expected and packed[-1] == 0
print(right)
"""


@pytest.mark.skipif(not get_host_cpu_features().get("avx2"), reason="needs AVX2")
def test_chosen_lanes_are_packed_with_avx2_alone(install):
    avx2 = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": "+avx2"}
    assert run(STORE_CHOSEN, install, **avx2) == "2000"


ADD_PRODUCTS = """
import numba, numpy as np
from knnlab.neighbors.kernels.lanes import load, store
from knnlab.neighbors.kernels.words import add_products
@numba.njit
def add(sums, a, b):
    store(sums, 0, add_products(load(sums, 0, 32), load(a, 0, 32), load(b, 0, 32)))
a, b = np.random.default_rng(0).integers(-32_000, 32_000, (2, 32, 2), np.int16)
sums = np.arange(32, dtype=np.int32)
add(sums, a.view(np.int32), b.view(np.int32))
print((sums == np.arange(32) + (a.astype(int) * b).sum(axis=1)).all())
"""


@pytest.mark.skipif(not get_host_cpu_features().get("avx2"), reason="needs AVX2")
@pytest.mark.parametrize(("name", "features"), [("x86-64", "+sse2"), ("x86-64-v3", "+avx2")])
def test_halves_are_multiplied_with_narrower_vectors(name, features, install):
    assert run(ADD_PRODUCTS, install, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features) == "True"


def test_the_cache_is_reused_until_a_file_that_the_kernel_imports_changes(install):
    (install / "probe.py").write_text(
        "from knnlab.neighbors.compiled import kernel\n"
        "from knnlab.nca import between\n"
        "@kernel\n"
        "def size(): return between.SIZE\n"
    )
    (install / "nca/between.py").write_text("from knnlab.nca.sizes import SIZE")
    (install / "nca/sizes.py").write_text("SIZE = 16")
    code = "from knnlab.probe import size; print(size(), len(size.stats.cache_hits))"
    assert [run(code, install), run(code, install)] == ["16 0", "16 1"]
    (install / "nca/sizes.py").write_text("SIZE = 8")
    assert run(code, install) == "8 0"
