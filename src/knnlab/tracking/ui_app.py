"""MLflow's server for the project in the working folder, as the app that `knnlab ui` starts.

MLflow's UI forgets a linked view on reload and on Back, but keeps the one in the browser's storage.
So `/?view=EXPERIMENT_ID#PAGE` stores that experiment's columns there, and goes on to `/#PAGE`.
"""

import os
from pathlib import Path

from flask import render_template_string, request
from mlflow.server import app as flask_app
from mlflow.server import constants

from knnlab.tracking.location import Location
from knnlab.tracking.store import open_store
from knnlab.tracking.ui import runs_view

_STORE_VIEW = """<!doctype html><title>MLflow</title><script>
try {
  // A first visit would open on the pages for language models, a chat panel and a pop-up.
  localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
  localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = "true";
  localStorage["_mlflow_model_registry_promo_modal_dismissed_v1"] = "true";
  const ids = JSON.stringify([{{ experiment_id | tojson }}]), view = {{ view | tojson }};
  const key = `MLflowLocalStorage-1.1-ExperimentPage-${ids}-ReactComponentState`;
  const own = JSON.parse(localStorage.getItem(key)) ?? {};
  if (view.selectedColumns) {  // the user's charts and further columns stay
    view.selectedColumns.push(...(own.selectedColumns ?? []).filter(
      name => !name.startsWith("attributes.") && !view.selectedColumns.includes(name)));
    localStorage.setItem(key, JSON.stringify({...own, ...view}));
  }
} finally {
  location.replace(location.pathname + location.hash);
}
</script>"""


def create_app() -> object:
    location = Location.of(Path.cwd())
    # `mlflow server` sets these for its workers. It is not used, as it cannot add the ?view= page.
    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = location.uri
    os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = location.uri
    os.environ[constants.SERVE_ARTIFACTS_ENV_VAR] = "true"
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = "mlflow-artifacts:/"
    os.environ[constants.ARTIFACTS_DESTINATION_ENV_VAR] = str(location.artifacts)

    @flask_app.before_request
    def store_view() -> str | None:
        experiment_id = request.args.get("view", "")
        if request.path != "/" or not experiment_id.isdecimal():
            return None
        with open_store(location) as store:
            view = runs_view(store, experiment_id)
        return render_template_string(_STORE_VIEW, experiment_id=experiment_id, view=view)

    from mlflow.server.fastapi_app import app

    return app
