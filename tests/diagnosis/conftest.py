import numpy as np
import pandas as pd
import pytest

from knnlab.diagnosis.rows import ValidationRows
from knnlab.evaluation.metrics import LabelledPredictions

KINDS = {"f": "number", "M": "time"}


@pytest.fixture
def make_rows():
    """Validation rows with these errors: booleans for wrong classes, or residuals."""

    def make(errors, cells, groups=None, kinds=(), **others):
        errors, cells = np.asarray(errors), pd.DataFrame(cells)
        true = errors.astype(int) if errors.dtype == bool else errors
        groups = np.arange(len(true)) if groups is None else groups
        answers = LabelledPredictions(true, np.zeros_like(true)[:, None], groups, ("no", "yes"))
        found = {name: KINDS.get(cells[name].dtype.kind, "category") for name in cells}
        return ValidationRows(answers, cells, found | dict(kinds), **others)

    return make
