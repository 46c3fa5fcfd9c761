"""The functions submitted to Dask. The scheduler imports them, so their arguments are bytes."""

import asyncio
import pickle
from collections.abc import Sequence
from threading import Lock
from typing import Any

# Hydra's singletons, sys.path and knnlab's in-memory cache belong to the whole process.
_one_at_a_time = Lock()


async def check_worker(required: bytes) -> None:
    # In a thread, so that the worker answers its scheduler while it imports and hashes.
    await asyncio.to_thread(lambda: pickle.loads(required).check())


def run_trials(sweep: bytes, jobs: dict[int, Sequence[str]]) -> dict[int, Any]:
    with _one_at_a_time:
        return pickle.loads(sweep).run(jobs)
