"""All that deteval asks of Dask: a client, tasks, and an exchange between two stages."""

from __future__ import annotations

import logging
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from deteval._utils import parallel
from deteval._utils.errors import InputError, short_repr
from deteval._utils.extras import import_extra

_LOOPBACK = "127.0.0.1"
_FAN_IN = 8


def local_cluster(workers: int, **options: Any) -> Any:
    """Start worker processes of one thread each, which no other account can use.

    Dask runs whatever a client sends, so every connection needs the cluster's temporary keys.
    """
    distributed = import_extra("distributed", "dask")
    import_extra("cryptography", "dask")
    import dask

    # Even without a dashboard, each process opens an HTTP port, which asks for no key. So it gets
    # nothing to serve, and the scheduler's is kept off the other interfaces.
    http = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    no_routes: dict[str, Any] = {
        f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")
    }
    with dask.config.set(no_routes):
        return distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host=_LOOPBACK,
            security=True,
            dashboard_address=None,
            scheduler_kwargs=http,
            silence_logs=logging.CRITICAL,
            **options,
        )


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """Yield a client. Only what is started here is closed here."""
    distributed = import_extra("distributed", "dask")
    import_extra("dask.dataframe", "dask")
    import dask

    with ExitStack() as stack:
        if scheduler is None:
            try:
                scheduler = distributed.default_client()
            except ValueError:
                scheduler = "local"
        if isinstance(scheduler, str) and scheduler.lower() == "local":
            try:
                scheduler = stack.enter_context(local_cluster(parallel.thread_count()))
            except RuntimeError as error:
                raise InputError(
                    f"Cannot start a local Dask cluster: {error} Its workers import the calling "
                    "script, so put the call under if __name__ == '__main__'.",
                    "no-scheduler",
                ) from error
        client = scheduler
        if not isinstance(scheduler, distributed.Client):
            try:
                client = stack.enter_context(distributed.Client(scheduler))
            except (OSError, ValueError, TypeError) as error:
                raise InputError(
                    f"Cannot join the Dask scheduler {short_repr(scheduler)}: {error}. Give an "
                    "address such as tcp://HOST:8786, or local.",
                    "no-scheduler",
                ) from error
        # Tables travel in tasks, not by scattering, so that a lost worker takes nothing with it.
        settings = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
        stack.enter_context(dask.config.set(settings))
        stack.enter_context(client.as_current())
        try:
            yield client
        except distributed.KilledWorker as error:
            raise InputError(
                "Dask gave up on a task whose workers kept dying, as a rule for want of memory. "
                "Give each worker more, or write Parquet in smaller row groups.",
                "workers-lost",
            ) from error


def task(function: Callable[..., Any], *inputs: Any, **constants: Any) -> Any:
    """Describe a call to make on a worker. `inputs` are other tasks or futures.

    `constants` are hidden from Dask, which would otherwise walk through every id of a table.
    """
    import dask

    call = partial(_on_one_thread, function, constants)
    key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"
    return dask.delayed(call, pure=False)(*inputs, dask_key_name=key)


def broadcast(client: Any, value: Any) -> Any:
    """Send a value to the cluster in such a way that Dask can restore it if a worker is lost."""
    return client.compute(task(_identity, value=value))


def results(client: Any, tasks: Sequence[Any]) -> Iterator[Any]:
    """Yield the results in order, so that of several errors the first in the input is raised."""
    futures = client.compute(list(tasks))[::-1]
    while futures:
        yield futures.pop().result()


def reduced(function: Callable[..., Any], tasks: Sequence[Any], **constants: Any) -> Any:
    """Return one task that combines the results of all in a tree, keeping their order."""
    while len(tasks) > 1:
        spans = parallel.chunks(len(tasks), _FAN_IN)
        tasks = [task(function, *tasks[a:b], **constants) for a, b in spans]
    return tasks[0]


def exchange(senders: Sequence[Any], n_receivers: int) -> list[Any]:
    """Shuffle the (receiver, parcel) pairs that the senders return, by way of the workers' disks.

    Return a task for each receiver, from whose result `unpack` takes the parcels.
    """
    import dask.dataframe

    packed = [task(_pack, sender, sender=at) for at, sender in enumerate(senders or [[]])]
    frame = dask.dataframe.from_delayed(packed, meta=_pack([], 0), verify_meta=False)
    frame = frame.set_index("receiver", divisions=list(range(n_receivers + 1)))
    return list(frame.to_delayed())


def unpack(frame: Any) -> list[Any]:
    """Return one receiver's parcels, in the order of their senders."""
    parcels = frame["parcel"].array.__arrow_array__()
    order = frame["sender"].to_numpy().argsort().tolist()
    return [pickle.loads(parcels[row].as_buffer()) for row in order]


def _pack(parcels: Sequence[tuple[int, Any]], sender: int) -> Any:
    import pandas as pd
    import pyarrow as pa

    columns = {
        "receiver": pd.array([receiver for receiver, _ in parcels], "int64"),
        "sender": pd.array([sender] * len(parcels), "int64"),
        "parcel": pd.array(
            [pickle.dumps(parcel, 5) for _, parcel in parcels], pd.ArrowDtype(pa.large_binary())
        ),
    }
    return pd.DataFrame(columns)


def _on_one_thread(function: Callable[..., Any], constants: dict[str, Any], *inputs: Any) -> Any:
    with parallel.using(1):  # Dask decides how many tasks run at once
        return function(*inputs, **constants)


def _identity(value: Any) -> Any:
    return value
