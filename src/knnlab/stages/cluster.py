"""The connection to a Dask cluster."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from knnlab.errors import UserError

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

CONNECT_SECONDS = 10


@contextmanager
def connect(address: str | None, workers: int | None = None) -> Iterator["Client"]:
    """Yield a client of the scheduler at `address`, once it has a worker.

    Without an address, start `workers` processes on loopback, by default one per core.
    """
    if not find_spec("distributed"):
        raise UserError("Dask is not installed. Install it: pip install 'dask[distributed]'.")
    from distributed import Client

    with ExitStack() as stack:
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
        if not client.nthreads():
            print(f"Waiting for a worker to join the scheduler at {address}.", file=sys.stderr)
            client.wait_for_workers(1)
        yield client


def _local_cluster(workers: int | None) -> "LocalCluster":
    from dask.system import CPU_COUNT
    from distributed import LocalCluster

    workers = workers or CPU_COUNT
    # Without a host, Dask listens on every interface and finds its address through a public one.
    return LocalCluster(
        host="127.0.0.1",
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        memory_limit=0,  # Dask would pause a worker that holds more than its even share
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
        env={"NUMBA_NUM_THREADS": str(max(1, CPU_COUNT // workers))},
    )
