import pytest

from knnlab.config.compose import compose
from knnlab.errors import UserError
from knnlab.project import Project


@pytest.fixture
def config(shared_workspace):
    return lambda *overrides: compose(Project(shared_workspace.root), overrides)


def test_null_clears_a_mapping(config):
    assert config("model=svm", "model.params=null").model.params == {}
    assert config("experiment=checkins", "scaler.weights=null").scaler.weights == {}
    assert config("data.format=null").data.format == config("experiment=iris").data.format
    assert config("data.window=null").data.window is None


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("features.cyclic=[hour,hour]", "features.cyclic: hour is listed twice"),
        ("features.columns=[x,y,x]", "features.columns: x is listed twice"),
        ("~model.k.x", "Cannot delete model.k.x"),
        ("~data.path.x", "Cannot delete data.path.x"),
    ],
)
def test_refusals(config, override, message):
    with pytest.raises(UserError, match=message):
        config(override)
