"""Prints the seconds that a peer takes for some no-op jobs, from enqueueing to the last result.

It runs in an environment of its own: python peers.py dbos|dbos-tuned|huey FOLDER JOBS STEPS
"""

import os
import sys
import time
from functools import partial

POLL_SECONDS = 0.05


def with_dbos(folder, jobs, steps, is_tuned=False):
    """Of the settings tried, its fastest on SQLite is no queue, and one thread for all jobs."""
    from dbos import DBOS

    database = f"sqlite:///{folder}/dbos.sqlite"
    config = {"name": "bench", "system_database_url": database, "log_level": "ERROR"}
    DBOS(config=config | ({"max_executor_threads": 1} if is_tuned else {}))

    @DBOS.step()
    def step():
        pass

    @DBOS.workflow()
    def job(number):
        for _ in range(steps):
            step()
        return number

    DBOS.launch()
    queue = DBOS.register_queue("jobs", polling_interval_sec=POLL_SECONDS)
    start = DBOS.start_workflow if is_tuned else queue.enqueue
    start(job, 0).get_result(polling_interval_sec=POLL_SECONDS)
    began = time.perf_counter()
    handles = [start(job, number) for number in range(jobs)]
    results = [each.get_result(polling_interval_sec=POLL_SECONDS) for each in handles]
    assert results == list(range(jobs))
    return time.perf_counter() - began


def with_huey(folder, jobs, _):
    from huey import SqliteHuey

    huey = SqliteHuey(filename=f"{folder}/huey.sqlite")

    @huey.task()
    def job(number):
        return number

    huey.create_consumer(periodic=False, initial_delay=POLL_SECONDS, max_delay=POLL_SECONDS).start()
    job(0).get(blocking=True, max_delay=POLL_SECONDS)
    began = time.perf_counter()
    handles = [job(number) for number in range(jobs)]
    assert [each.get(blocking=True, max_delay=POLL_SECONDS) for each in handles] == list(
        range(jobs)
    )
    return time.perf_counter() - began


if __name__ == "__main__":
    peer, folder, jobs, steps = sys.argv[1:]
    peers = {"dbos": with_dbos, "dbos-tuned": partial(with_dbos, is_tuned=True), "huey": with_huey}
    print(peers[peer](folder, int(jobs), int(steps)), flush=True)
    os._exit(0)  # Both keep threads running.
