"""MLflow's server for the project in the working folder, as the app that `knnlab ui` starts.

MLflow's UI forgets a linked view on reload and on Back, but keeps the one in the browser's storage.
So its page gets a script that stores a view there for each experiment that shows no score yet.
`/?view=EXPERIMENT_ID#PAGE` brings that experiment's view up to date in any case.
"""

import os
from pathlib import Path

from flask import render_template_string, request
from mlflow.server import app as flask_app
from mlflow.server import constants

from knnlab.tracking.location import Location
from knnlab.tracking.store import open_store
from knnlab.tracking.ui import runs_views

_STORE_VIEWS = """<script>
try {
  // A first visit would open on the pages for language models, a chat panel and a pop-up.
  localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
  localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] = "true";
  localStorage["_mlflow_model_registry_promo_modal_dismissed_v1"] = "true";
  const linked = new URLSearchParams(location.search).get("view");
  for (const [id, view] of Object.entries({{ views | tojson }})) {
    const key = `MLflowLocalStorage-1.1-ExperimentPage-${JSON.stringify([id])}-ReactComponentState`;
    const own = JSON.parse(localStorage.getItem(key)) ?? {}, columns = own.selectedColumns ?? [];
    if (id === linked || !columns.includes(view.selectedColumns[0])) {
      // The user's charts and further columns stay.
      view.selectedColumns.push(...columns.filter(
        name => !name.startsWith("attributes.") && !view.selectedColumns.includes(name)));
      localStorage.setItem(key, JSON.stringify({...own, ...view}));
    }
  }
} finally {
  history.replaceState(null, "", location.pathname + location.hash);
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
    def page_with_views() -> str | None:
        if request.path != "/":
            return None
        with open_store(location) as store:
            script = render_template_string(_STORE_VIEWS, views=runs_views(store))
        # MLflow's own script is deferred, so this one runs before it.
        return Path(str(flask_app.static_folder), "index.html").read_text(encoding="utf-8") + script

    from mlflow.server.fastapi_app import app

    return app
