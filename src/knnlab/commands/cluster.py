"""The connection to a Dask cluster."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from knnlab.errors import UserError
from knnlab.progress import remark

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

CONNECT_SECONDS = 10
_AGAIN = "Run the command again; finished trials are kept."


@contextmanager
def connect(address: str | None, workers: int | None = None) -> Iterator["Client"]:
    """Yield a client of the scheduler at `address`, once it has a worker.

    Without an address, start `workers` processes on loopback, by default one per core.
    """
    if not find_spec("distributed"):
        raise UserError("Dask is not installed. Install it: pip install 'dask[distributed]'.")
    from distributed import Client, KilledWorker
    from distributed.comm import CommClosedError

    with ExitStack() as stack:
        # The client logs a traceback for failures that it also raises.
        logger = logging.getLogger("distributed.client")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        target = address or stack.enter_context(_local_cluster(workers))
        try:
            client = stack.enter_context(
                Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"No Dask scheduler answers at {address} ({error}). Start one with "
                "`dask scheduler`, and give the address that it prints, such as tcp://host:8786."
            ) from None
        try:
            live_workers(client)
            yield client
        except KilledWorker:
            raise UserError(
                "The same task ended one Dask worker after another, as running out of memory does. "
                f"See the workers' logs, and give them more. {_AGAIN}"
            ) from None
        except Exception as error:
            # A client that has lost its scheduler fails in many ways.
            if isinstance(error, CancelledError | CommClosedError) or client.status != "running":
                raise UserError(
                    f"The Dask scheduler went away or cancelled the work. {_AGAIN}"
                ) from None
            raise


def live_workers(client: "Client") -> dict[str, int]:
    """Return each worker's number of threads, waiting until there is at least one worker."""
    if client.status != "running":  # asking would wait for the lost scheduler
        raise CancelledError
    while not (threads := client.nthreads()):
        address = client.scheduler_info()["address"]
        remark(f"Waiting for a worker to join the scheduler at {address}.")
        client.wait_for_workers(1)
    return threads


def _local_cluster(workers: int | None) -> "LocalCluster":
    from distributed import LocalCluster
    from joblib import cpu_count

    workers = workers or cpu_count()
    # Without a host, Dask would listen on every network interface, not on this machine alone.
    return LocalCluster(
        host="127.0.0.1",
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        memory_limit=0,  # Dask would pause a worker that holds more than its even share
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
        env={"NUMBA_NUM_THREADS": str(max(1, cpu_count() // workers))},
    )
