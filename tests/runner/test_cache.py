import numpy as np
import pytest

from knnlab.runner.cache import Cache


def put(cache, key, size=1000):
    def write(folder):
        (folder / "a").write_bytes(b"a" * size)
        (folder / "b").write_bytes(key.encode())

    cache.save(key, write)


def get(cache, key):
    return cache.load(key, lambda folder: {f.name: f.read_bytes() for f in folder.iterdir()})


def test_the_least_recently_used_entries_go_first(tmp_path):
    cache = Cache(tmp_path, 3000)
    put(cache, "one"), put(cache, "two"), get(cache, "one"), put(cache, "three")
    put(cache, "too large", 4000)
    assert [key for key in ("one", "two", "three", "too large") if get(cache, key)] == [
        "one",
        "three",
    ]
    assert sum(file.stat().st_size for file in tmp_path.rglob("*")) <= 3000


def test_damage_anywhere_never_gives_another_value(tmp_path):
    cache = Cache(tmp_path, 1e6)
    put(cache, "key", 20)
    value, entry = get(cache, "key"), tmp_path / "key.zip"
    whole = entry.read_bytes()
    for place, bit in enumerate(np.random.default_rng(0).integers(0, 8, len(whole))):
        entry.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :])
        assert get(cache, "key") in (None, value)
        entry.write_bytes(whole[:place])
        assert get(cache, "key") is None


def test_an_entry_under_anothers_name_is_not_taken(tmp_path):
    cache = Cache(tmp_path, 1e6)
    put(cache, "one")
    (tmp_path / "one.zip").rename(tmp_path / "two.zip")
    assert get(cache, "two") is None


@pytest.mark.parametrize("limit", [0, 1e6])
def test_a_cache_that_cannot_be_written_is_only_empty(tmp_path, limit):
    (tmp_path / "file").touch()
    cache = Cache(tmp_path / "file" / "cache", limit)
    put(cache, "key")
    assert get(cache, "key") is None
