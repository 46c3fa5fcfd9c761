"""Makes a run's model the champion unless it is worse, or goes back to the previous champion."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from knnlab.commands.final_model import final_model
from knnlab.commands.promote.new_data import NewData, Refusal
from knnlab.commands.repeat import RepeatedRun
from knnlab.comparison.leaderboards import score_terms
from knnlab.config.experiments import Experiments, pipeline_sections
from knnlab.config.local_settings import LocalSettings
from knnlab.config.schema import Config
from knnlab.data.read.header import name_key
from knnlab.errors import UserError
from knnlab.evaluation.objectives import direction, is_own
from knnlab.evaluation.result import VALIDATION_FILE, shown
from knnlab.inference.predictor import Predictor
from knnlab.model.validation import Validation
from knnlab.progress import remark
from knnlab.project import Project
from knnlab.report.describe import giveaway_notes
from knnlab.runner.dvc_experiment import DvcExperiment
from knnlab.runner.trial import Trial
from knnlab.stages.pipeline import Pipeline
from knnlab.stages.train import validate as validate_config
from knnlab.tracking.caveats import model_caveats
from knnlab.tracking.experiments import plain_names
from knnlab.tracking.location import SIMULATED
from knnlab.tracking.models import log_model, model_of
from knnlab.tracking.registry import (
    Champion,
    champions,
    choose_champion,
    previous_champion,
    resolve,
    restore_champion,
    run_or_none,
    runs_starting_with,
    set_champion,
)
from knnlab.tracking.runs import Run
from knnlab.tracking.store import LoggedRun, Store, as_logged, fetch

# The settings under `data` that decide which rows are read. The others belong to the model.
_ROW_SETTINGS = ("path", "format", "window", "drop_rare_before_split")
_ROUNDING = 1e-12


class Candidate(RepeatedRun):
    @property
    def rows(self) -> tuple[str, str]:
        """The hashes of the run's rows and of its split, which together fix its validation rows."""
        return self.run.tags["data.rows_hash"], self.run.tags["split.hash"]

    @property
    def objective(self) -> str:
        """The objective that the run's experiment has today."""
        local = LocalSettings.of(self.project, self.config.experiment)
        return local.objective_for(self.config.task)

    @property
    def in_batch_mode(self) -> bool:
        return self.config.model.rounds > 0

    @property
    def row_by_row(self) -> Config:
        """The config without batch mode."""
        return self.config.with_model(batch_rounds=0) if self.in_batch_mode else self.config

    def check_repeats(self, scratch: Path) -> None:
        """Refuse a run whose logged scores today's code does not give."""
        if self.run.params.get("model._target_", "").startswith("__main__."):
            raise UserError(
                f"The estimator of {self} was defined in a notebook or script, so it cannot be "
                "rebuilt. Move its class into src/, run it again and promote the new run."
            )
        trial = self.trial
        kept = trial.cached_result(scratch)
        result = kept or Pipeline(self.project, self.config, trial.path).run_evaluate()
        self.check_scores(result.metrics)

    def logged_score(self, objective: str) -> float | None:
        """Return the logged validation score, or None where it cannot be relied on.

        A promoted model answers each row alone, so it would not reach a score from batch mode.
        An objective that the project defines may have been edited since the run.
        """
        stale = self.in_batch_mode or is_own(objective)
        return None if stale else self.run.metrics.get(f"val_{objective}")

    def own_score(self, objective: str) -> float:
        logged = self.logged_score(objective)
        return self.score_on(self, objective) if logged is None else logged

    def score_on(self, host: "Candidate", objective: str) -> float:
        """Validate this config on the data and folds of the run `host`, without batch mode."""
        config = self.settings_on(host)
        data, split = Trial(self.project, config).data, host.trial.split
        if not data.labels.index.equals(host.trial.data.labels.index):
            raise UserError(f"The config of {self} reads other rows from that file.")
        # The host's folds keep the host's groups together, so those groups must be used.
        data = replace(data, groups=host.trial.data.groups)
        rows = validate_config(data, split, config, objective)
        return replace(rows, costs=host.config.decision.pair or (1.0, 1.0)).score(objective)

    def settings_on(self, other: "Candidate") -> Config:
        """This config with the other's file, rows and split, and without batch mode."""
        host = other.config
        names = (*_ROW_SETTINGS, *(["min_class_rows"] if host.data.drop_rare_before_split else []))
        data = self.config.data.model_copy(update={n: getattr(host.data, n) for n in names})
        return self.row_by_row.model_copy(update={"data": data, "split": host.split})


def promote(project: Project, store: Store, name: str, *, force: bool) -> tuple[Champion, str]:
    """Return the champion afterwards, and the text that tells the user what was done."""
    run = find_run(project, store, name)
    registered = plain_names(store)[run.info.experiment_id]
    present = champions(store).get(registered)
    if present and present.run_id == run.info.run_id:
        return present, f"Run {run.info.run_id[:8]} is the champion already."
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        candidate = Candidate.of(project, store, as_logged(run))
        model = model_of(store, run.info.run_id)
        if model is None:
            remark(f"Rebuilding {candidate} from its logged config ...")
            candidate.check_repeats(scratch / "result")
        verdict = "Forced: it was not compared." if present else "It is the first champion."
        if present and not force:
            verdict = _compare(store, candidate, present, scratch / "champion")
        if model:
            files = fetch(store, model.artifact_location, scratch / "model")
        else:
            files = final_model(candidate.trial, scratch)
        card = Predictor.load(files, project).card
        model = model or log_model(store, run, files, project)
    caveats = model_caveats(run.data)
    # The run lacks this warning if it is older than the check, or its description was edited.
    leaks = [f"Note: {n}" for n in giveaway_notes(card.giveaways) if n not in "".join(caveats)]
    champion = set_champion(store, registered, model, {"verdict": verdict}, leaks + caveats)
    lines = [
        f"Promoted {candidate} to {champion.uri}, version {champion.version}.",
        verdict,
        f"The model was refitted on all labelled rows of {run.data.tags['data.file']}.",
        *leaks,
        *caveats,
    ]
    if present:
        lines.append(f"`knnlab promote --previous {card.experiment}` undoes this.")
    return champion, "\n".join(lines)


def go_back(
    project: Project, store: Store, experiment: str | None, *, force: bool
) -> tuple[Champion, str]:
    """Give the alias back to the version that the champion replaced, if that still loads."""
    known = champions(store)
    names = {name.removesuffix(SIMULATED) for name in known}
    if experiment is None and len(names) > 1:
        raise UserError(f"Several experiments have a champion. Add {' or '.join(sorted(names))}.")
    present = choose_champion(known, experiment, project)
    if not present.has_alias:
        raise UserError(
            f"Another project holds the alias of {present.name}. Go back with `knnlab promote RUN "
            "--force`, giving the earlier champion's run."
        )
    if (previous := previous_champion(store, present)) is None:
        raise UserError(f"{present.uri}, version {present.version}, is the first champion.")
    try:
        with TemporaryDirectory() as scratch:
            if not force:
                _stored_model(project, store, previous, Path(scratch))
    except UserError as error:
        raise UserError(
            f"The previous champion, {previous.version_uri}, does not load. {error} --force goes "
            "back to it anyway."
        ) from None
    restore_champion(store, previous)
    return previous, (
        f"{previous.uri} is version {previous.version} again. Version {present.version} stays in "
        f"the registry as {present.version_uri}."
    )


def find_run(project: Project, store: Store, name: str) -> Run:
    """`name` is an experiment of params.yaml, or the start of a run's id."""
    if name in pipeline_sections(project):
        return _pipeline_run(project, store, name)
    runs = runs_starting_with(store, name.lower())
    if name in Experiments(project).names or not runs:
        raise UserError(
            f"{name!r} is neither an experiment of params.yaml nor the start of a run's id. "
            "`knnlab compare EXPERIMENT` lists the runs."
        )
    if len(runs) > 1:
        raise UserError(f"Several runs' ids start with {name}. Give more of the id.")
    (run,) = runs
    if not store.owns(run):
        raise UserError(f"Run {name} belongs to another project. Promote it from there.")
    if run.info.status != "FINISHED":
        raise UserError(f"Run {name} is {run.info.status}. Promote a finished run.")
    if "fingerprint" not in run.data.tags:
        raise UserError(
            f"Run {name} ({run.info.run_name}) has no result of its own. Promote a run that "
            "`knnlab compare EXPERIMENT` lists."
        )
    return run


def _pipeline_run(project: Project, store: Store, experiment: str) -> Run:
    pipeline = DvcExperiment.current(project, experiment)
    same = {"kind": "pipeline", "experiment": experiment}
    same["fingerprint"] = pipeline.result().info.fingerprint
    if not (runs := store.runs(same, status="FINISHED")):
        raise UserError(f"The store lacks the result of {experiment}. Run `dvc repro`.")
    return runs[0]


def _run_behind(store: Store, champion: Champion) -> LoggedRun:
    run = run_or_none(store, champion.run_id)
    if run is None and champion.run_id:
        raise UserError(
            f"The run behind {champion.uri}, {champion.run_id[:8]}, was deleted for good, so there "
            "is no score to compare with. --force promotes without comparing."
        )
    if run is None or "fingerprint" not in run.data.tags:
        raise UserError(
            f"{champion.uri} does not come from a knnlab run, so it has no score to compare with. "
            "--force promotes without comparing."
        )
    return as_logged(run)


def _compare(store: Store, candidate: Candidate, present: Champion, scratch: Path) -> str:
    """Say why the candidate will serve later rows as well as the champion, or refuse it.

    New data is judged with the champion's settings, and then the settings on the same data.
    """
    project = candidate.project
    champion = Candidate.of(project, store, _run_behind(store, present))
    try:
        _check_same_label(candidate, champion)
        if champion.rows[0] == candidate.rows[0]:
            return _contest(candidate, champion)
        remark("Judging this run's data with the champion ...")
        candidate.check_data()
        stored = _stored_model(project, store, present, scratch / "model")
        validation = Validation.load(stored.folder)
        if not validation:  # an older model's validation rows are only in its run
            file = fetch(store, f"{champion.run.artifact_uri}/{VALIDATION_FILE}", scratch / "run")
            validation = Validation.from_bytes(file.read_bytes())
        trial = Trial(project, champion.settings_on(candidate))
        data = NewData(trial, stored, validation, candidate.objective)
        return f"{data.judge()}\n{_contest(candidate, champion)}"
    except Refusal as error:
        raise UserError(
            f"Not promoted: {candidate} is refused, as {error}\n"
            "If that is as you intend, --force promotes it without any comparison."
        ) from None
    except UserError as error:
        raise UserError(
            f"Cannot compare with the champion, {champion}. {error} --force promotes without "
            "comparing."
        ) from None


def _contest(candidate: Candidate, champion: Candidate) -> str:
    """Say how the two configs validate on the same rows, or refuse. Test scores play no part."""
    objective = candidate.objective
    new, old, how = _scores(candidate, champion, objective)
    if old is None:
        return f"Validation {objective} is {shown(new)}, with the same settings as {champion}."
    verdict = f"Validation {objective} is {shown(new)} against {shown(old)} for {champion}{how}."
    if (old - new) * direction(objective) > _ROUNDING * abs(old):
        raise Refusal(f"it validates worse than the champion. {verdict}")
    return verdict


def _check_same_label(candidate: Candidate, champion: Candidate) -> None:
    targets = [run.config.data.target for run in (champion, candidate)]
    if len(set(map(name_key, targets))) > 1:
        raise UserError(f"It predicts {targets[0]!r}, and this run {targets[1]!r}.")
    if champion.config.task != candidate.config.task:
        raise UserError(f"It is for task={champion.config.task}, and this run is not.")


def _scores(
    candidate: Candidate, champion: Candidate, objective: str
) -> tuple[float, float | None, str]:
    """Return both validation scores on the same rows, and a clause that says how they were got.

    The champion's is None if its settings are the same, and only its data is older.
    """
    runs = champion.run, candidate.run
    terms = {score_terms(objective, run.params, run.tags) for run in runs}
    if len(terms) > 1 and len({run.tags.get("positive_class") for run in runs}) > 1:
        raise UserError(f"Its positive class differs, which changes what {objective} means.")
    alone = ", each row alone" if candidate.in_batch_mode or champion.in_batch_mode else ""
    # If the errors' costs have changed, the champion is scored again at the new ones.
    old = champion.logged_score(objective) if len(terms) == 1 else None
    if candidate.rows == champion.rows and old is not None and not candidate.in_batch_mode:
        return candidate.own_score(objective), old, ", on the same rows"
    if champion.settings_on(candidate) == candidate.row_by_row:
        return candidate.own_score(objective), None, ""
    same_split = candidate.trial.split.hash == candidate.rows[1]  # newer code may split otherwise
    remark("Validating the champion's config on this run's data and split ...")
    new = candidate.own_score(objective) if same_split else candidate.score_on(candidate, objective)
    how = f", whose config was rerun on this run's data and split{alone}"
    return new, champion.score_on(candidate, objective), how


def _stored_model(project: Project, store: Store, champion: Champion, scratch: Path) -> Predictor:
    address, _ = resolve(store, champion.version_uri)
    return Predictor.load(fetch(store, address, scratch), project)
