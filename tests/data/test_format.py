import pytest
from pydantic import ValidationError

from knnlab.data.format import FileFormat


@pytest.mark.parametrize(
    "setting",
    [{"seperator": ";"}, {"separator": "::"}, {"encoding": "hex"}, {"date_format": "DD/MM/YYYY"}],
)
def test_unusable_settings_are_refused(setting):
    with pytest.raises(ValidationError, match=next(iter(setting))):
        FileFormat(**setting)


def test_settings_survive_being_stored():
    settings = FileFormat(separator="tab", names=["a", 2020], sheet=2024)
    assert (settings.separator, settings.names, settings.sheet) == ("\t", ("a", "2020"), "2024")
    assert FileFormat.model_validate_json(settings.model_dump_json()) == settings
