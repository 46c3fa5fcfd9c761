"""The `knnlab` command. Only the chosen subcommand's module is imported."""

import argparse
import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from knnlab.errors import UserError, hide_secrets
from knnlab.progress import discard_output

# Each module in knnlab.cli has add_arguments(parser) and run(arguments).
COMMANDS = {
    "run": "run one experiment, or with -m a sweep, and log it to MLflow",
    "tune": "choose a model's settings and its scaler by validation",
    "compare": "rank an experiment's runs, and say which differences are noise",
    "errors": "say where a model is wrong, and which labels may be",
    "predict": "label new rows with a model",
    "check": "say whether a file's columns are like a model's training rows",
    "promote": "register a run's model as the champion, or go back to the previous one",
    "new": "make a project around your own table",
    "ui": "open MLflow's UI on this project's store",
    "scores": "print the scores of the last `dvc repro`",
    "simulate": "write simulated dating or check-in data",
    "mend": "clear what a killed DVC left cut short (`make run` calls this)",
    "stage": "run one stage of dvc.yaml (DVC calls this)",
}


def main(argv: Sequence[str] | None = None) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The libraries' millions of objects live to the end: collecting among them wastes seconds.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    try:
        _dispatch(sys.argv[1:] if argv is None else list(argv))
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("Interrupted. Run the command again to go on.", file=sys.stderr)
        sys.exit(130)
    except UserError as error:
        sys.exit(f"Error: {hide_secrets(str(error))}")
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        discard_output(sys.stdout)
        sys.exit(141)
    except (OSError, MemoryError) as error:
        reason = hide_secrets(str(error)) or "Out of memory"
        sys.exit(f"Error: {reason}. Fix that, then run the command again.")
    sys.exit(0)


def _dispatch(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="knnlab",
        description="Tracked k-nearest-neighbour experiments.",
        epilog="commands:\n" + "\n".join(f"  {name:10}{job}" for name, job in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below")
    name = parser.parse_args(argv[:1]).command
    command = import_module(f"knnlab.cli.{name}")
    parser = argparse.ArgumentParser(prog=f"knnlab {name}", description=command.__doc__)
    command.add_arguments(parser)
    command.run(parser.parse_intermixed_args(argv[1:]))
