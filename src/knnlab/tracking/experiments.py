"""Finds and makes a project's MLflow experiments.

Callers name an experiment as knnlab does, such as `main` or `dating-simulated`: its "plain name".
The name in MLflow may differ, because a user renamed it or another project had taken that name. So
the plain name and the project's id are kept in the experiment's tags.
"""

import re
from collections.abc import Mapping
from itertools import chain, count

from mlflow.exceptions import MlflowException

from knnlab.config.identity import digest
from knnlab.progress import remark
from knnlab.project import Project
from knnlab.tracking.failures import StoreError
from knnlab.tracking.location import SIMULATED, Location
from knnlab.tracking.ownership import PROJECT_TAG, is_firm
from knnlab.tracking.store import HOME_TAG, NAME_TAG, Store

# Databases other than SQLite allow 200 characters for a run's artifact address. MLflow appends
# /RUN_ID/artifacts, 43 characters, to the experiment's address.
_MAX_ADDRESS = 200 - 43
_DEFAULT_ID = "0"  # MLflow's own experiment "Default", whose files go to another folder


def plain_names(store: Store) -> dict[str, str]:
    """The plain name of every active experiment in the store, by id."""
    experiments = store.experiments()
    names = {e.experiment_id: e.tags.get(NAME_TAG, e.name) for e in experiments}
    untagged = [e.experiment_id for e in experiments if NAME_TAG not in e.tags]
    # An older knnlab did not tag experiments. If one was renamed, its runs still hold its name.
    by_knnlab = "tags.`knnlab.version` LIKE '%' AND tags.`experiment` LIKE '%'"
    while untagged and (runs := store.client.search_runs(untagged, by_knnlab, max_results=1)):
        id_, data = runs[0].info.experiment_id, runs[0].data
        if names[id_].removesuffix(SIMULATED) != data.tags["experiment"]:
            simulated = Project(store.location.root).is_sample(data.params.get("data.path", ""))
            names[id_] = data.tags["experiment"] + (SIMULATED if simulated else "")
        untagged.remove(id_)
    return names


def experiment_ids(store: Store, name: str) -> list[str]:
    """The ids of the experiments with this plain name. The project's new runs go to the first.

    That one is created if the project has none. The others may hold earlier runs of the project.
    """
    # Only SQLite has a lock. On a server, another machine may create the same experiment at once.
    if store.location.database and name in store.found_ids:
        return store.found_ids[name]
    with store.writing():
        tagged = [e for e in store.experiments(having=NAME_TAG) if e.tags[NAME_TAG] == name]
        own = [e.experiment_id for e in tagged if e.tags.get(PROJECT_TAG) == store.owner.id]
        # A project with only a provisional id may share an experiment that a clone of it tagged.
        own += [e.experiment_id for e in tagged if e.experiment_id in store.adopted]
        first = own[0] if own else _adopt(store, name) or _create(store, name)
    store.found_ids[name] = list(dict.fromkeys([first, *(e.experiment_id for e in tagged)]))
    return store.found_ids[name]


def belongs_to_another(store: Store, tags: Mapping[str, str]) -> bool:
    """Whether the tags name another project. A provisional id on either side proves nothing."""
    project = tags.get(PROJECT_TAG)
    return project != store.owner.id and is_firm(project) and is_firm(store.owner.id)


def _tags(store: Store, name: str) -> dict[str, str]:
    tags = {NAME_TAG: name, PROJECT_TAG: store.owner.id}
    return tags | ({HOME_TAG: store.owner.id} if store.owner.at_home else {})


def _adopt(store: Store, name: str) -> str | None:
    """Take over an experiment that holds runs of this project, or is empty and has no owner."""
    ids = [id_ for id_, plain in plain_names(store).items() if plain == name]
    for found in sorted(map(store.client.get_experiment, ids), key=lambda e: e.name != name):
        id_, project = found.experiment_id, found.tags.get(PROJECT_TAG)
        if belongs_to_another(store, found.tags):
            continue
        is_free = project is None and id_ != _DEFAULT_ID
        is_free = is_free and not store.client.search_runs([id_], max_results=1)
        if is_free or store.runs({}, experiment_ids=[id_], having="git.commit"):
            if not is_firm(project):
                for key, value in _tags(store, name).items():
                    store.client.set_experiment_tag(id_, key, value)
            else:
                store.adopted.add(id_)
            return id_
    return None


def _create(store: Store, name: str) -> str:
    """Create the experiment under the first free name. A deleted experiment is not restored."""
    # This experimentKind makes MLflow's UI open on the runs, not on pages for language models.
    tags = _tags(store, name) | {"mlflow.experimentKind": "custom_model_development"}
    own, reason = f"{name}.{store.owner.id}", ""
    names = chain([name, own], (f"{own}.{number}" for number in count(2)))
    candidate = next(names)
    while True:
        if (found := store.client.get_experiment_by_name(candidate)) is None:
            try:
                artifacts = _artifact_address(store.location, candidate)
                id_ = store.client.create_experiment(candidate, artifacts, tags)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
                continue  # another process has just created it
            if reason:
                remark(f"{reason} New runs go to the experiment {candidate}.")
            return id_
        if found.lifecycle_stage != "active":
            reason = f"The MLflow experiment {candidate} was deleted, and stays in MLflow's bin."
        elif (found.tags.get(PROJECT_TAG), found.tags.get(NAME_TAG)) == (store.owner.id, name):
            return found.experiment_id
        else:
            reason = f"The MLflow experiment {candidate} belongs to another project."
        candidate = next(names)


def _artifact_address(location: Location, name: str) -> str | None:
    """Where a new experiment's files go. None lets an MLflow server choose."""
    if location.is_server:
        return None
    if location.database:
        return (location.artifacts / name).as_uri()
    for folder in (name, digest(name)[:8]):
        # Escape only what a URL must: `as_uri` spends nine characters on each Chinese letter.
        path = re.sub("[%#?;]", lambda m: f"%{ord(m[0]):X}", str(location.artifacts / folder))
        if len(address := f"file://{path}") <= _MAX_ADDRESS:
            return address
    raise StoreError(
        f"The path {location.artifacts} is {len(address) - _MAX_ADDRESS} characters too long for "
        f"the database at {location}, which allows 200 for the address of a run's files. Move "
        "the project to a shorter path, or log through an MLflow server."
    )
