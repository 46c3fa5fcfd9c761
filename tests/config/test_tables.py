"""Adding a scaler, distance, objective or backend takes one source file, and one in conf/."""

import shutil
import sys
from pathlib import Path

import pytest

import knnlab
from knnlab.config.compose import compose
from knnlab.errors import UserError
from knnlab.project import Project

ADDED = {
    "features/scalers.py": """
class MaxAbs(Standard):
    def centre_and_spread(self, values):
        return 0.0, np.abs(values).max()

SCALERS["maxabs"] = MaxAbs
""",
    "evaluation/objectives.py": 'OBJECTIVES["misses"] = Objective(lambda rows: ~rows.right, 1, 0)',
    "neighbors/metrics.py": 'METRICS["cubic"] = Metric(3)',
    "model/backends/nearest.py": """
from knnlab.model.backends import base, knn

class NearestModel(base.NeighborModel):
    backend = knn.KnnBackend
    k: int = 1

base.BACKENDS["nearest"] = NearestModel
""",
}
COMPOSE = """
import sys
sys.path.insert(0, "copy")
import numpy as np
from knnlab.config.compose import compose
from knnlab.project import Project
added = ["scaler=maxabs", "model=nearest", "model.metric=cubic", "objective=misses"]
config = compose(Project.find(), added)
print(config.scaler.centre_and_spread(np.array([-4.0, 1]))[1], config.model.backend.__name__)
print(config.model.metric, {"sklearn"} & set(sys.modules))
"""


def test_a_row_is_all_that_the_schema_needs_and_composing_stays_light(workspace):
    (workspace.root / "conf/scaler/maxabs.yaml").write_text("name: maxabs")
    (workspace.root / "conf/model/nearest.yaml").write_text("{weights: uniform, metric: euclidean}")
    with pytest.raises(UserError, match=r"scaler: 'maxabs' is unknown.*Choose from: learned"):
        compose(Project(workspace.root), ["scaler=maxabs"])
    with pytest.raises(UserError, match="model: 'nearest' is unknown"):
        compose(Project(workspace.root), ["model=nearest"])
    with pytest.raises(UserError, match="objective: 'misses' is unknown"):
        compose(Project(workspace.root), ["objective=misses"])

    copy = workspace.root / "copy/knnlab"
    shutil.copytree(Path(knnlab.__file__).parent, copy, ignore=shutil.ignore_patterns("*.nb?"))
    for name, code in ADDED.items():
        with (copy / name).open("a") as file:
            file.write(code)
    assert workspace.shell(sys.executable, "-c", COMPOSE) == "4.0 KnnBackend\ncubic set()\n"
