"""MLflow's model registry: a registered model per MLflow experiment, and its champion.

Addresses are resolved here with the store's own client. MLflow's loaders would ask the global
tracking URI, and make an mlflow.db in the working folder.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from mlflow.entities import LoggedModel, Run
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.utils.models import get_model_name_and_version

from knnlab.errors import UserError
from knnlab.tracking.location import Location
from knnlab.tracking.models import model_of
from knnlab.tracking.store import Store

CHAMPION = "champion"
_NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")


@dataclass(frozen=True)
class StoredModel:
    address: str  # of its files
    run_id: str | None


@dataclass(frozen=True)
class Champion:
    name: str
    version: str
    run_id: str | None

    @property
    def uri(self) -> str:
        return f"models:/{self.name}@{CHAMPION}"


def champions(store: Store) -> dict[str, Champion]:
    found, token = {}, None
    while True:
        page = store.client.search_registered_models(page_token=token)
        for model in page:
            if number := model.aliases.get(CHAMPION):
                version = store.client.get_model_version(model.name, str(number))
                found[model.name] = Champion(model.name, str(number), version.run_id)
        if not (token := page.token):
            return found


def set_champion(store: Store, name: str, model: LoggedModel, tags: Mapping[str, str]) -> Champion:
    with store.writing():
        try:
            store.client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        version = store.client.create_model_version(
            name, model.artifact_location, model.source_run_id, dict(tags), model_id=model.model_id
        )
        store.client.set_registered_model_alias(name, CHAMPION, version.version)
    return Champion(name, str(version.version), version.run_id)


def runs_starting_with(store: Store, start: str) -> list[Run]:
    """Up to two, which is enough to tell whether `start` names one run."""
    ids = [experiment.experiment_id for experiment in store.experiments()]
    if not ids or not re.fullmatch("[0-9a-f]+", start):
        return []
    return store.client.search_runs(ids, f"attributes.run_id LIKE '{start}%'", max_results=2)


def resolve(store: Store, uri: str) -> StoredModel:
    """Find the model behind a runs:/ or models:/ address."""
    try:
        return _of_run(store, uri) if uri.startswith("runs:") else _registered(store, uri)
    except MlflowException as error:
        if error.error_code not in _NOT_FOUND and "Not a proper" not in error.message:
            raise
        raise UserError(
            f"The store at {store.location} has no model {uri}. Write it as runs:/RUN_ID/model, "
            f"models:/NAME@{CHAMPION} or models:/NAME/VERSION; `knnlab ui` lists them."
        ) from None


def _of_run(store: Store, uri: str) -> StoredModel:
    run_id = uri.removeprefix("runs:").strip("/").split("/")[0]
    if (model := model_of(store, run_id)) is None:
        raise UserError(f"Run {run_id} holds no model. `knnlab promote {run_id}` builds it.")
    return StoredModel(model.artifact_location, run_id)


def _registered(store: Store, uri: str) -> StoredModel:
    name, *number = get_model_name_and_version(store.client, uri)
    if not number:
        model = store.client.get_logged_model(name)
        return StoredModel(model.artifact_location, model.source_run_id)
    version = store.client.get_model_version(name, str(number[0]))
    address = store.client.get_model_version_download_uri(name, str(number[0]))
    return StoredModel(address, version.run_id)


def serve_command(location: Location, champion: Champion) -> str:
    settings = "MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI="
    # An address from the environment is there for the server too, and may hold a password.
    if location.database:
        settings += f" MLFLOW_TRACKING_URI={shlex.quote(location.uri)}"
    model = shlex.quote(champion.uri)
    return (
        f"{settings} mlflow models serve -m {model} --env-manager local "
        "--host 127.0.0.1 --port 5001"
    )
