import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true", MLFLOW_MODEL_CATALOG_URI="", DVC_NO_ANALYTICS="1"
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    """The folder with the real dating and check-in files, which may not be committed."""
    folder = os.environ.get("KNNLAB_REFERENCE_DATA")
    if not folder:
        pytest.skip("KNNLAB_REFERENCE_DATA does not name the folder with the real data files")
    return Path(folder).resolve()
