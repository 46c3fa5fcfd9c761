"""The pipeline's first stage: write an experiment's config, from which DVC sees what must run."""

from pathlib import Path

from knnlab.config.identity import data_file
from knnlab.errors import UserError
from knnlab.project import Project
from knnlab.project.outside_files import LOCK_FILE, read_records
from knnlab.runner import dvc_cache
from knnlab.runner.skip_record import SkipRecord, content_hash


def configure(project: Project, experiment: str) -> None:
    record = SkipRecord.of_config(project, experiment)
    texts, cache, _ = record.recall() or _compose(project, experiment, record)
    folder = project.stage_outputs(experiment)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    # DVC itself reads these, before any stage could notice damage.
    names = [dvc_cache.md5(folder / name) for name in texts]
    names += dvc_cache.folder_listings(project, experiment)
    dvc_cache.drop_corrupt_entries(Path(cache), names)


def _compose(
    project: Project, experiment: str, record: SkipRecord
) -> tuple[dict[str, str], str, object]:
    """Return the files to write, the folder of DVC's cache and the config, and record them."""
    from knnlab.config.experiments import link_data_path
    from knnlab.runner.dvc_experiment import DvcExperiment

    _pull_missing_inputs(project, experiment)
    pipeline = DvcExperiment.current(project, experiment)
    link_data_path(project, experiment, data_file(project, pipeline.config))
    files = {file: content_hash(file) for file in dvc_cache.config_files(project)}
    found = pipeline.config_files(), str(dvc_cache.cache_folder(project)), pipeline.config.as_dict()
    record.keep(found, files | pipeline.data_hashes())
    return found


def _pull_missing_inputs(project: Project, experiment: str) -> None:
    """Under DVC's `--pull`, fetch the files that this stage hashes.

    DVC would fetch only those that dvc.yaml lists. It cannot list a test file, which few
    experiments have, nor an interpolated path, which exists only after this stage has run.
    """
    import psutil

    if not any("--pull" in caller.cmdline() for caller in psutil.Process().parents()[:2]):
        return
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    from knnlab.runner.dvc_experiment import current_config

    config = current_config(project, experiment)
    read = (name for name, _ in read_records(project.root / LOCK_FILE))
    names = filter(None, {config.data.path, config.split.path, *read})
    paths = (project.root / name for name in names)
    if missing := [str(path) for path in paths if not path.exists() and dvc_cache.is_tracked(path)]:
        try:
            with Repo(str(project.root)) as repo:
                repo.pull(missing)
        except DvcException as error:
            raise UserError(f"DVC cannot pull {', '.join(missing)}: {error}") from None
