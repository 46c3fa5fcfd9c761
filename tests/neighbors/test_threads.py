import multiprocessing
import time

import numpy as np
import pytest
from joblib import Parallel, cpu_count, delayed, parallel_config

from knnlab import KNNClassifier
from knnlab.neighbors.threads import in_threads, thread_count


@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_a_worker_process_predicts_after_the_parent_used_threads(method):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    model = KNNClassifier(n_jobs=2).fit(X, X[:, 0] > 0)
    expected = model.predict(X)
    with multiprocessing.get_context(method).Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(model.predict, [X]).get(300), expected)


def test_joblib_workers_keep_to_their_share_of_the_cores():
    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)(delayed(thread_count)(n_jobs) for n_jobs in (None, 3)) == [1, 3]


def test_negative_counts_leave_cores_free(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -999)] == [cpu_count(), cpu_count(), 1]
    with pytest.raises(ValueError, match="n_jobs"):
        thread_count(0)


def test_an_interruption_drops_the_waiting_tasks():
    done = []

    def work(task):
        if task == 0:
            raise KeyboardInterrupt
        time.sleep(0.01)
        done.append(task)

    with pytest.raises(KeyboardInterrupt):
        list(in_threads(work, range(2000), 2))
    assert len(done) < 1000
