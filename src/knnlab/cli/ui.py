"""Open MLflow's UI on this project's store, on this machine only."""

from argparse import ArgumentParser, Namespace
from contextlib import suppress

from knnlab.errors import UserError
from knnlab.project import Project
from knnlab.tracking.location import Location, default_port, runs_link


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=default_port(), help="default: %(default)s")


def run(arguments: Namespace) -> None:
    from knnlab.tracking.runs import close_abandoned
    from knnlab.tracking.store import open_store
    from knnlab.tracking.ui import experiment_links, serve

    if not 0 < arguments.port < 2**16:
        raise UserError("--port must lie between 1 and 65535.")
    location = Location.of(Project.find().root)
    with open_store(location) as store:
        if not location.is_server:  # where the user may have no right to write
            close_abandoned(store)
        links = [
            f"{name}: {link}" for name, link in experiment_links(store, arguments.port).items()
        ]
    empty = runs_link(location.ui(arguments.port, view="0"), "0")
    text = "\n".join(links or [f"No runs yet; `dvc repro` makes the first. {empty}"])
    if location.is_server:
        print(text)
        return
    print(f"Starting MLflow on {location} ...", flush=True)
    with suppress(KeyboardInterrupt), serve(location, arguments.port) as server:
        print(f"{text}\nPress Ctrl-C to stop.", flush=True)
        raise UserError(f"MLflow's server stopped with status {server.wait()}.")
