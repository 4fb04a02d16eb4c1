"""Waiting for a cluster that may have lost its workers."""

import logging
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from napari_noise2vst.errors import NoWorkersError

if TYPE_CHECKING:
    from distributed import Client, Future

_LOOK_EVERY, _PATIENCE = 2, 300  # Seconds. A job scheduler may take minutes to start a worker.


def awaited(client: "Client", future: "Future[Any]") -> Any:
    alone_for = 0
    while True:
        with suppress(TimeoutError):
            return future.result(_LOOK_EVERY)
        if future.done():
            return future.result()
        alone_for = 0 if client.nthreads() else alone_for + _LOOK_EVERY
        if alone_for == _LOOK_EVERY:
            logging.getLogger(__name__).warning(
                "The cluster has no worker. Waiting up to %d s for one.", _PATIENCE
            )
        if alone_for > _PATIENCE:
            raise NoWorkersError(
                f"The cluster has had no worker for {_PATIENCE} s. Start some, then run the same "
                "command to finish."
            )
