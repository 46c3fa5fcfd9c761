"""Finds or builds the model that MODEL names: an experiment, a folder, a URI or `champion`."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from knnlab.config.compose import compose
from knnlab.config.experiments import Experiments
from knnlab.config.local_settings import PredictOptions
from knnlab.config.overrides import quote
from knnlab.errors import UserError, suggest
from knnlab.evaluation.result import VALIDATION_FILE
from knnlab.model.card import load_card
from knnlab.progress import remark
from knnlab.project import Project
from knnlab.report.run_names import run_name
from knnlab.runner.dvc_experiment import current_config
from knnlab.runner.outputs import Outputs
from knnlab.runner.trial import Trial
from knnlab.tracking.location import Location


@dataclass(frozen=True)
class Found:
    folder: Path
    title: str
    data_file: str | None  # the name of the file that it was fitted on, where that is known
    validation: bytes | None = None  # its run's validation rows, for a model that lacks them


def find_model(name: str, options: PredictOptions, project: Project | None, scratch: Path) -> Found:
    """Find the model's folder. A model that has to be built or downloaded goes into `scratch`."""
    experiments = Experiments(project).names if project else []
    is_champion = name == "champion"
    if options.experiment and not is_champion:
        raise UserError("experiment= only picks among champions. Give its name as MODEL instead.")
    if project and name in experiments and not is_champion:
        return _of_experiment(name, options, project, scratch)
    is_stored = is_champion or name.startswith(("runs:", "models:"))
    if not is_stored and not Path(name).is_dir():
        hint = suggest(name, experiments) if project else "Experiments are found inside a project."
        raise UserError(
            f"{name!r} is no experiment, model folder or MLflow model URI, nor champion. {hint}"
        )
    if options.training:
        raise UserError(
            f"{options.training[0]} cannot change a model that is already built. Name an "
            f"experiment in place of {name}, or leave the override out."
        )
    if is_stored:
        return _from_store(name, options, project or Project.find(), scratch)
    _refuse_damaged_output(folder := Path(name).resolve())
    return Found(folder, name, None)


def _refuse_damaged_output(folder: Path) -> None:
    if (owner := Project.around(folder)) and folder.name == "model":
        outputs = Outputs(owner, folder.parent.name)
        if outputs.path(folder.name) == folder and outputs.is_damaged(folder.name):
            raise UserError(f"The model in {folder} is damaged. Run `dvc repro`.")


def final_model(trial: Trial, scratch: Path) -> Path:
    """The folder of a model fitted on all labelled rows: the pipeline's if current, else new."""
    built = Outputs(trial.project, trial.config.experiment)
    with suppress(UserError):
        if load_card(built.path("model")).key == trial.keys["train"] and built.is_intact("model"):
            return built.path("model")
    remark(f"Fitting {trial.config.experiment} on all labelled rows ...")
    trial.save_final_model(scratch / "model")
    return scratch / "model"


def _of_experiment(name: str, options: PredictOptions, project: Project, scratch: Path) -> Found:
    threads = [f"threads={options.threads}"] if options.threads else []
    if overrides := [*options.training, *threads]:
        config = compose(project, [f"experiment={quote(name)}", *overrides])
    else:
        config = current_config(project, name)
    folder = final_model(Trial(project, config), scratch)
    return Found(folder, f"{name} ({run_name(config)})", Path(config.data.path).name)


def _from_store(uri: str, options: PredictOptions, project: Project, scratch: Path) -> Found:
    # Imported here because MLflow takes longer to load than most predictions take.
    from knnlab.tracking.ownership import is_firm
    from knnlab.tracking.registry import champions, choose_champion, resolve, run_or_none
    from knnlab.tracking.store import MissingArtifact, as_logged, fetch, open_store, read_artifact

    with open_store(Location.of(project.root)) as store:
        title = uri
        if uri == "champion":
            known = champions(store)
            if not (known or store.owner.at_home or is_firm(store.owner.id)):
                raise UserError(
                    "knnlab cannot tell which champion is this project's, because the project has "
                    "neither an id nor its full git history. Give models:/NAME@champion as MODEL, "
                    "or set tool.knnlab.project in pyproject.toml to its runs' tag knnlab.project."
                )
            champion = choose_champion(known, options.experiment, project)
            uri, title = champion.uri, f"{champion.uri} (version {champion.version})"
            if not champion.has_alias:
                remark(f"Another project holds the alias of {champion.name}. This one's is {uri}.")
        address, run_id = resolve(store, uri)
        run = run_or_none(store, run_id)
        if run and title == uri and not store.owns(run):
            remark(f"{uri} comes from another project. `champion` names this project's own.")
        try:
            folder = fetch(store, address, scratch)
        except MissingArtifact as error:
            raise UserError(
                f"The files of {title} are gone. {error} Name another model, or replace a champion "
                "with `knnlab promote RUN --force`."
            ) from None
        validation = None
        if run and not any(folder.glob(f"data/*/{VALIDATION_FILE}")):
            validation = read_artifact(store, as_logged(run), VALIDATION_FILE)
        return Found(folder, title, run.data.tags.get("data.file") if run else None, validation)
