import numpy as np
import pandas as pd
import pytest

from knnlab.commands.new.files import conf_files
from knnlab.config.compose import compose
from knnlab.project import Project


@pytest.fixture
def table():
    """Two even classes that `x` tells apart."""
    random = np.random.default_rng(0)
    label = np.arange(200) % 2
    return pd.DataFrame(
        {
            "x": label * 2 + random.normal(size=200),
            "z": random.normal(size=200),
            "label": np.array(["cat", "dog"])[label],
        }
    )


@pytest.fixture(scope="session")
def project_of(tmp_path_factory):
    """Writes a section's files, and returns a function that composes them with overrides."""

    def write(section):
        root = tmp_path_factory.mktemp("project")
        for name, content in (conf_files() | section.files()).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
        return root, lambda *overrides: compose(Project(root), overrides)

    return write
