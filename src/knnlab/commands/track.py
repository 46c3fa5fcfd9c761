"""The pipeline's last stage: log the workspace's results to MLflow, and mark them as current."""

import os
from pathlib import Path

from knnlab.project import Project
from knnlab.runner.outputs import OUTPUTS, Outputs
from knnlab.runner.skip_record import SkipRecord, content_hash
from knnlab.tracking.location import DATABASE, Location

_LOGGED = (*OUTPUTS["evaluate"], "plots/data", "model")


def track(project: Project) -> None:
    # A queued or temporary DVC experiment runs in a copy; its run belongs in the real store.
    location = Location.of(Path(os.environ.get("DVC_ROOT") or project.root).resolve())
    # Only in the project's own SQLite file can a change be seen without asking MLflow.
    at_home = location.database == project.root.resolve() / DATABASE
    record = SkipRecord(project, "track") if at_home else None
    if record and (experiments := record.recall()):
        for experiment in experiments:
            Outputs(project, experiment).check(*_LOGGED)
    else:
        _update_store(project, location, record)


def _update_store(project: Project, location: Location, record: SkipRecord | None) -> None:
    from knnlab.commands.records import run_of
    from knnlab.config.experiments import pipeline_sections
    from knnlab.runner.dvc_experiment import DvcExperiment
    from knnlab.tracking.runs import CURRENT_TAG, logging_to, make_current

    runs, files = {}, _hashes(project.root / "pyproject.toml")  # which may hold the project's id
    with logging_to(location) as store, store.writing():
        for experiment in pipeline_sections(project):
            pipeline = DvcExperiment.current(project, experiment)
            files |= _hashes(pipeline.outputs.checksum_file("evaluate")) | pipeline.data_hashes()
            pipeline.outputs.check(*_LOGGED)
            runs[experiment] = run_of(store, pipeline)
            if location.root == project.root.resolve():
                make_current(store, runs[experiment], {"experiment": experiment})
        if not (record and location.database):
            return
        files |= _hashes(*(Path(f"{location.database}{end}") for end in ("", "-journal", "-wal")))
        # The store is queried after it is hashed, because MLflow's UI may delete a run at any time.
        # While a run is still running there is no record, since it may need marking as killed.
        current = {run.info.run_id for run in store.runs({CURRENT_TAG: "true"})}
        is_settled = not store.runs({}, status="RUNNING")
        if is_settled and all(run.info.run_id in current for run in runs.values()):
            record.keep(list(runs), files)


def _hashes(*paths: Path) -> dict[Path, str | None]:
    return {path: content_hash(path) for path in paths}
