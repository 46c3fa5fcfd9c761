"""MLflow's model registry: a registered model per project and experiment, and its champion.

Addresses are resolved here with the store's own client. MLflow's loaders would ask the global
tracking URI, and make an mlflow.db in the working folder.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import LoggedModel, Run
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from knnlab.config.compose import compose
from knnlab.config.experiments import Experiments
from knnlab.config.overrides import quote
from knnlab.errors import UserError
from knnlab.evaluation.result import shown
from knnlab.project import Project
from knnlab.tracking.experiments import belongs_to_another, plain_names
from knnlab.tracking.location import SIMULATED, Location, run_link
from knnlab.tracking.models import model_of
from knnlab.tracking.ownership import PROJECT_TAG, is_firm
from knnlab.tracking.packing import check_packed
from knnlab.tracking.runs import note_from, plain
from knnlab.tracking.store import NAME_TAG, Store, all_pages, fetch

CHAMPION = "champion"
_VERSIONS_TAG = "mlflow.modelVersions"
_REPLACED_TAG = "replaced_version"
_NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")


@dataclass(frozen=True)
class Champion:
    name: str  # of the registered model
    version: str
    run_id: str | None
    has_alias: bool = True  # False if a project that shares the registered model took the alias

    @property
    def uri(self) -> str:
        return f"models:/{self.name}@{CHAMPION}" if self.has_alias else self.version_uri

    @property
    def version_uri(self) -> str:
        return f"models:/{self.name}/{self.version}"


def champions(store: Store) -> dict[str, Champion]:
    """The project's champions, by the plain names of their experiments."""
    found: dict[str, Champion] = {}
    models = all_pages(store.client.search_registered_models)
    for model in sorted(models, key=lambda model: _is_claimed(store, model)):
        name = model.tags.get(NAME_TAG, model.name)
        if champion := _champion_in(store, model):
            if champion.has_alias or name not in found:
                found[name] = champion
        elif _is_claimed(store, model):  # its alias was removed
            found.pop(name, None)
    return found


def choose_champion(
    known: dict[str, Champion], experiment: str | None, project: Project
) -> Champion:
    """The champion of `experiment`, or the only one. Refused if it predates the real data."""
    if experiment in known:
        return known[experiment]
    asked = [name for name in known if experiment in (None, name.removesuffix(SIMULATED))]
    fitting = [name for name in asked if not _superseded(name, known, project)]
    if len(fitting) == 1:
        return known[fitting[0]]
    if fitting:
        choices = " or ".join(f"experiment={name.removesuffix(SIMULATED)}" for name in fitting)
        raise UserError(f"Several experiments have a champion. Add {choices}.")
    if asked:
        raise UserError(
            f"The champion {known[asked[0]].uri} was fitted on simulated data, and its experiment "
            "now reads real data. Promote a run on that data, or give this address as MODEL."
        )
    whose = f" of {experiment}" if experiment else ""
    raise UserError(f"There is no champion{whose} yet. Make one with `knnlab promote RUN`.")


def _superseded(name: str, known: dict[str, Champion], project: Project) -> bool:
    """Whether this champion was fitted on simulated data, and its experiment now has real data."""
    experiment = name.removesuffix(SIMULATED)
    if experiment == name:
        return False
    if experiment in known:
        return True
    if experiment not in Experiments(project).names:
        return False
    return not project.is_sample(compose(project, [f"experiment={quote(experiment)}"]).data.path)


def _is_claimed(store: Store, model: RegisteredModel) -> bool:
    return model.tags.get(PROJECT_TAG) == store.owner.id


def _champion_in(store: Store, model: RegisteredModel) -> Champion | None:
    """The version with the alias or, if that is another project's, this project's newest."""
    if not (number := model.aliases.get(CHAMPION)):
        return None
    aliased = store.client.get_model_version(model.name, str(number))
    if _owns(store, model, aliased):
        return Champion(model.name, str(number), aliased.run_id)
    if "verdict" in aliased.tags:  # knnlab promoted it
        for version in _versions(store, model.name):
            if _owns(store, model, version):
                return Champion(model.name, str(version.version), version.run_id, has_alias=False)
    return None


def _owns(store: Store, model: RegisteredModel, version: ModelVersion) -> bool:
    if version.tags.get(PROJECT_TAG) == store.owner.id:
        return True
    run = run_or_none(store, version.run_id)
    if run and "git.commit" in run.data.tags:
        return not belongs_to_another(store, version.tags) and store.owns(run)
    # The version has no knnlab run to tell its project by, so go by tags, then by experiments.
    if PROJECT_TAG in version.tags or PROJECT_TAG in model.tags:
        return PROJECT_TAG not in version.tags and _is_claimed(store, model)
    ids = [id_ for id_, name in plain_names(store).items() if name == model.name]
    return store.owner.at_home or bool(store.runs({}, experiment_ids=ids, having="git.commit"))


def _versions(store: Store, name: str) -> list[ModelVersion]:
    """The versions of a registered model, newest first."""
    versions = all_pages(partial(store.client.search_model_versions, f'name = "{name}"'))
    return sorted(versions, key=lambda version: -int(version.version))


def run_or_none(store: Store, run_id: str | None) -> Run | None:
    """The run, or None if `mlflow gc` has removed it. A registered model can outlive its run."""
    try:
        return store.client.get_run(run_id) if run_id else None
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def set_champion(
    store: Store, name: str, model: LoggedModel, tags: Mapping[str, str], caveats: Sequence[str]
) -> Champion:
    """Register the model as the project's champion of the experiment with this plain name."""
    with TemporaryDirectory() as scratch:
        packed = fetch(store, model.artifact_location, Path(scratch))
        check_packed(packed, Project(store.location.root))
    origin = _origin(run_or_none(store, model.source_run_id))
    with store.writing():
        registered, present = _registered_name(store, name), champions(store).get(name)
        if present and present.name == registered:
            tags = {**tags, _REPLACED_TAG: present.version}
        version = store.client.create_model_version(
            registered,
            model.artifact_location,
            model.source_run_id,
            {**tags, PROJECT_TAG: store.owner.id},
            description=f"{origin}\n\n{note_from(caveats)}".strip(),
            model_id=model.model_id,
        )
        # MLflow's UI calls a model without this tag "Not registered".
        versions = json.loads(model.tags.get(_VERSIONS_TAG, "[]"))
        versions.append({"name": registered, "version": version.version})
        store.client.set_logged_model_tags(model.model_id, {_VERSIONS_TAG: json.dumps(versions)})
        store.client.set_registered_model_alias(registered, CHAMPION, version.version)
    return Champion(registered, str(version.version), version.run_id)


def previous_champion(store: Store, champion: Champion) -> Champion | None:
    """The version that this one replaced or, if that is not known, the project's one before it."""
    model = store.client.get_registered_model(champion.name)
    replaced = store.client.get_model_version(model.name, champion.version).tags.get(_REPLACED_TAG)
    newest = int(replaced) if replaced else int(champion.version) - 1
    for version in _versions(store, model.name):
        if int(version.version) <= newest and _owns(store, model, version):
            return Champion(model.name, str(version.version), version.run_id)
    return None


def restore_champion(store: Store, champion: Champion) -> None:
    with store.writing():
        store.client.set_registered_model_alias(champion.name, CHAMPION, champion.version)


def _origin(run: Run | None) -> str:
    """What the registry says of a version: its run, that run's scores and its data file."""
    if run is None:
        return ""
    info, tags, goal = run.info, run.data.tags, run.data.params["objective"]
    scores = ", ".join(
        f"{side} {goal} {shown(run.data.metrics[name])}"
        for side, name in (("validation", f"val_{goal}"), ("test", goal))
        if name in run.data.metrics
    )
    rows = f"{int(tags['data.rows']):,} rows, sha256 {tags['data.sha256'][:8]}"
    link = f"[{plain(info.run_name)}]({run_link('', info.experiment_id, info.run_id)})"
    return link + plain(f": {scores}. Fitted on {tags['data.file']} ({rows}).")


def _registered_name(store: Store, name: str) -> str:
    """Find or make the project's registered model. It gets the plain name if that is free."""
    tags = {NAME_TAG: name, PROJECT_TAG: store.owner.id}
    models = {model.name: model for model in all_pages(store.client.search_registered_models)}
    for model in models.values():
        if tags.items() <= model.tags.items():
            return model.name
    present, namesake = champions(store).get(name), models.get(name)
    experiment = store.client.get_experiment_by_name(name)
    if present and present.has_alias and not belongs_to_another(store, models[present.name].tags):
        chosen = present.name
    elif (namesake and (namesake.aliases or PROJECT_TAG in namesake.tags)) or (
        experiment and belongs_to_another(store, experiment.tags)
    ):
        chosen = f"{name}.{store.owner.id}"
    else:
        chosen = name
    if chosen not in models:
        try:
            store.client.create_registered_model(chosen, tags)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
            return _registered_name(store, name)  # another process has just created it
    elif not is_firm(models[chosen].tags.get(PROJECT_TAG)):
        for key, value in tags.items():
            store.client.set_registered_model_tag(chosen, key, value)
    return chosen


def runs_starting_with(store: Store, start: str) -> list[Run]:
    """Up to two runs whose ids begin with `start`: enough to tell whether it names just one."""
    ids = [experiment.experiment_id for experiment in store.experiments()]
    if not ids or not re.fullmatch("[0-9a-f]+", start):
        return []
    return store.client.search_runs(ids, f"attributes.run_id LIKE '{start}%'", max_results=2)


def resolve(store: Store, uri: str) -> tuple[str, str | None]:
    """For a runs:/ or models:/ URI, return the address of the model's files and its run's id."""
    try:
        if not uri.startswith("runs:"):
            return _registered(store, uri)
        run_id = uri.removeprefix("runs:").strip("/").split("/")[0]
        if (model := model_of(store, run_id)) is None:
            raise UserError(f"Run {run_id} holds no model. `knnlab promote {run_id}` builds it.")
        return model.artifact_location, run_id
    except MlflowException as error:
        if error.error_code not in _NOT_FOUND:
            raise
        raise UserError(
            f"The store at {store.location} has no model {uri}. Write it as runs:/RUN_ID/model, "
            f"models:/NAME@{CHAMPION} or models:/NAME/VERSION; `knnlab ui` lists them."
        ) from None


def _registered(store: Store, uri: str) -> tuple[str, str | None]:
    path = uri.removeprefix("models:").strip("/")
    name, _, which = path.partition("/")
    if which.isdecimal():
        version = store.client.get_model_version(name, which)
    elif which:
        stage = which.lower()
        versions = _versions(store, name)
        found = [v for v in versions if stage in ("latest", str(v.current_stage).lower())]
        if not found:
            raise MlflowException.invalid_parameter_value(uri)
        version = found[0]
    elif "@" in name:
        version = store.client.get_model_version_by_alias(*name.rsplit("@", 1))
    else:
        model = store.client.get_logged_model(name)
        return model.artifact_location, model.source_run_id
    address = store.client.get_model_version_download_uri(version.name, str(version.version))
    return address, version.run_id


def serve_command(location: Location, champion: Champion) -> str:
    """The shell command that serves the champion over HTTP."""
    settings = "MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI="
    # Any other address may hold a password, and the server will find it in the environment.
    if location.database:
        settings += f" MLFLOW_TRACKING_URI={shlex.quote(location.uri)}"
    model = shlex.quote(champion.uri)
    return (
        f"{settings} mlflow models serve -m {model} --env-manager local "
        "--host 127.0.0.1 --port 5001"
    )
