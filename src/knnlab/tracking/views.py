"""Links to an experiment's runs, with the columns that matter.

MLflow takes a table's columns from a view saved in the experiment's tags, not from the link.
"""

import json

from mlflow.entities import Experiment

from knnlab.tracking.experiments import belongs_to_another
from knnlab.tracking.location import runs_link
from knnlab.tracking.store import Store

_VIEW = "knnlab"
_VIEW_TAG = f"mlflow.sharedViewState.{_VIEW}"


def experiment_links(store: Store, ui: str) -> dict[str, str]:
    """A link for each experiment that has runs, but not another project's, last used first."""
    links = []
    for experiment in store.experiments():
        if belongs_to_another(store, experiment.tags):
            continue
        for newest in store.client.search_runs([experiment.experiment_id], max_results=1):
            objective = newest.data.params.get("objective", "").partition(",")[0]
            # A team's server is left as it is: the user may have no right to write to it.
            view = _VIEW if objective and not store.location.is_server else None
            if view:
                _save_view(store, experiment, objective)
            link = runs_link(ui, experiment.experiment_id, view)
            links.append((newest.info.start_time, experiment.name, link))
    return {name: link for _, name, link in sorted(links, reverse=True)}


def _save_view(store: Store, experiment: Experiment, objective: str) -> None:
    columns = [
        "tags.`data.file`",
        *(f"params.`{name}`" for name in ("model.k", "scaler", "split")),
        *(f"metrics.`{name}`" for name in (f"val_{objective}", objective)),
    ]
    view = json.dumps(
        {
            "selectedColumns": columns,
            "columnWidths": dict.fromkeys(columns[1:], 115),
            "searchFilter": "tags.kind != 'sweep'",
            # Sorted by date, trials are folded away under their sweep. Under this key all runs
            # tie, which also lists the newest first.
            "orderByKey": "params.`experiment`",
        }
    )
    if experiment.tags.get(_VIEW_TAG) != view:
        with store.writing():
            store.client.set_experiment_tag(experiment.experiment_id, _VIEW_TAG, view)
