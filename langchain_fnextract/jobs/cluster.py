"""Ray: files are read, and the embedded model runs, on a cluster.

The journal, the limits and the output stay in this process, so they work just as without Ray.
"""

import logging
import os
import queue
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from pydantic import PrivateAttr

from .. import models
from ..documents import Document, parse_document
from ..errors import DocumentError, FnExtractError, ModelError, import_extra
from ..local import engine

_MAX_RETRIES = 3


@contextmanager
def connect_cluster(address: str | bool) -> Iterator["Cluster"]:
    """Yield the cluster that this process is connected to, or else the one at `address`.

    For `True`, the address is `RAY_ADDRESS`, or else a private cluster is started.
    """
    if address is True:
        address = os.environ.get("RAY_ADDRESS") or "local"
    elif address == "auto":  # Ray would substitute the variable itself, and start "local" unpatched
        address = os.environ.get("RAY_ADDRESS") or "auto"
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_extra("ray", "ray")
    should_initialize = not ray.is_initialized()
    log_options = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if should_initialize and address == "local":
            with _isolate_from_network(ray):
                # With no TPUs declared, Ray doesn't ask Google's metadata server about them.
                ray.init("local", include_dashboard=False, resources={"TPU": 0}, **log_options)
        elif should_initialize:
            _check_listening(str(address))
            ray.init(address, **log_options)
    except Exception as error:  # Ray's failures to connect have no common class
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise FnExtractError(f"Can't use Ray at {address!r}: {cause}. Check it with `ray status`.") from error
    try:
        yield Cluster(ray)
    finally:
        if should_initialize:
            ray.shutdown()


def _check_listening(address: str) -> None:
    """Raise `OSError` if nothing listens at `address`, which Ray itself would retry for many minutes."""
    url = urlsplit(address if "://" in address else f"//{address}")
    if url.port:
        socket.create_connection((url.hostname, url.port), timeout=10).close()


@contextmanager
def _isolate_from_network(ray: Any) -> Iterator[None]:
    """Patch Ray so that a cluster started in the block binds to loopback and has no API server.

    By default Ray listens on the network, where anyone may run code on it. Its API server also
    probes the cloud providers' metadata addresses, even with the dashboard and usage statistics
    off, and no setting prevents that.
    """
    constants, node_class = ray._private.ray_constants, import_extra("ray._private.node", "ray").Node
    variable = constants.ENABLE_RAY_CLUSTERS_ENV_VAR
    originals = os.environ.get(variable), constants.ENABLE_RAY_CLUSTER, node_class.start_api_server
    os.environ[variable], constants.ENABLE_RAY_CLUSTER = "0", False
    node_class.start_api_server = lambda *_, **__: None
    try:
        yield
    finally:
        original_value, constants.ENABLE_RAY_CLUSTER, node_class.start_api_server = originals
        if original_value is None:
            del os.environ[variable]
        else:
            os.environ[variable] = original_value


class Cluster:
    """Runs document parsing and the embedded engine on a connected Ray cluster."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._parse_task = ray.remote(max_retries=_MAX_RETRIES)(_parse_on_worker)
        self.cpu_count = int(ray.cluster_resources().get("CPU", 1))
        self._node_ids = [
            node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")
        ]

    def parse_document(self, data: bytes, name: str, *, password: str | None) -> Document:
        """Parse `data` on a worker. The bytes are sent, so the nodes need no shared disk."""
        errors = self._ray.exceptions
        try:
            result = self._ray.get(self._parse_task.remote(data, name, password))
        except (errors.WorkerCrashedError, errors.OutOfMemoryError) as error:
            raise DocumentError(
                f"{name} crashed every Ray worker that parsed it. Run it without Ray."
            ) from error
        except errors.RayError as error:
            raise _translate_ray_error(error) from error
        if isinstance(result, FnExtractError):
            raise result
        return result  # type: ignore[no-any-return]

    def deploy_model(self, model: models.ChatLocal) -> models.ChatLocal:
        """Return a copy of `model` whose requests go to one engine actor on each node."""
        node_affinity = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
        actor = self._ray.remote(
            num_cpus=0, max_restarts=-1, max_task_retries=_MAX_RETRIES, max_concurrency=model.slot_count
        )(_EngineHost)
        actors = [
            actor.options(scheduling_strategy=node_affinity(node_id, soft=True)).remote(
                model.model, model.quantization
            )
            for node_id in self._node_ids or [self._ray.get_runtime_context().get_node_id()]
        ]
        remote_model = ChatLocal.model_construct(**dict(model))
        remote_model._engine_pool = _EnginePool(self._ray, actors, model.slot_count)
        return remote_model


def _translate_ray_error(error: Exception) -> ModelError:
    cause = str(error).strip().splitlines()[-1][:200]
    return ModelError(
        f"Ray failed: {cause} Check that the nodes are up, with this release and its extras.", fatal=True
    )


def _parse_on_worker(data: bytes, name: str, password: str | None) -> Document | FnExtractError:
    try:
        return parse_document(data, name, password=password)
    except FnExtractError as error:
        return error  # Ray would wrap a raised one, and put a traceback in its message


class _EngineHost:
    """The Ray actor that runs one copy of the embedded engine."""

    def __init__(self, model: str, quantization: str | None) -> None:
        self._model = model, quantization

    def generate_deltas(
        self, messages: Any, grammar: str | None, **options: Any
    ) -> list[engine.Delta] | FnExtractError:
        try:
            return list(
                engine.load_engine(*self._model).generate_deltas(
                    messages, grammar, threading.Event(), **options
                )
            )
        except FnExtractError as error:
            return error


class _EnginePool:
    """A proxy for `Engine` that gives each request to an actor that has a free slot."""

    def __init__(self, ray: Any, actors: list[Any], slots_per_actor: int) -> None:
        self.slot_count = len(actors) * slots_per_actor
        self._ray = ray
        self._free_slots: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for actor in actors * slots_per_actor:
            self._free_slots.put(actor)

    def generate_deltas(
        self, messages: Any, grammar: str | None, cancel_event: threading.Event, **options: Any
    ) -> Iterator[engine.Delta]:
        actor = self._free_slots.get()
        try:
            deltas = self._ray.get(actor.generate_deltas.remote(messages, grammar, **options))
        except self._ray.exceptions.RayError as error:
            raise _translate_ray_error(error) from error
        finally:
            self._free_slots.put(actor)
        if isinstance(deltas, FnExtractError):
            raise deltas
        yield from deltas


class ChatLocal(models.ChatLocal):
    """A `ChatLocal` that runs on Ray. The class name is in journal keys, so it must equal its base's."""

    _engine_pool: Any = PrivateAttr(None)

    @property
    def slot_count(self) -> int:
        return int(self._engine_pool.slot_count)

    def _get_engine(self, model: str) -> Any:
        return self._engine_pool
