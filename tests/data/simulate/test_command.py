from argparse import Namespace

import pytest

from knnlab.cli.simulate import run
from knnlab.errors import UserError


def simulate(path, rows, seed):
    run(Namespace(kind="dating", rows=rows, seed=seed, output=path, force=False))


@pytest.mark.parametrize(("rows", "seed"), [(0, 0), (10, -1)])
def test_bad_arguments_write_nothing(tmp_path, rows, seed):
    with pytest.raises(UserError, match="--rows must be 1 or more"):
        simulate(tmp_path / "dating.txt", rows, seed)
    assert not list(tmp_path.iterdir())


def test_the_folder_is_made(tmp_path):
    path = tmp_path / "new folder" / "dating.txt"
    simulate(path, 3, 0)
    assert len(path.read_text().splitlines()) == 3
