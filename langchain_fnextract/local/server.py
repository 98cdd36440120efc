"""Start llama.cpp's server in this process, inaccessible to other processes."""

import os
import re
import secrets
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import ModelError, import_extra

CONTEXT_SIZE = 16_384
SLOT_COUNT = 8
MAX_RUNNING_REQUESTS = 4  # the other slots keep cached prefixes
# A request can be cancelled only between batches, and larger ones are no faster on a CPU.
_CPU_BATCH_SIZE = 32
_MAX_SOCKET_PATH_LENGTH = 100
_SPIN_COUNT = 3000
_SLOT_FILENAME = "slot.bin"
_SPACE_BEFORE_PUNCTUATION = re.compile(r" (?:[?!.,]|' |'[sm]|'[rv]e)")


class Server:
    """An in-process llama.cpp server.

    It always starts an HTTP listener, so it gets a random API key and a Unix socket in a directory that only
    this user can open. Where Unix sockets are unavailable, it listens on a loopback port.
    """

    def __init__(self, gguf_path: Path) -> None:
        xllamacpp, httpx = import_engine(), import_extra("httpx", "local")
        self._directory = tempfile.TemporaryDirectory(prefix="fnextract-")
        socket_path = Path(self._directory.name, "engine.sock")
        has_socket = os.name == "posix" and len(bytes(socket_path)) < _MAX_SOCKET_PATH_LENGTH
        api_key = secrets.token_urlsafe(32)

        params = _build_params(xllamacpp, gguf_path)
        params.api_keys = [api_key]
        params.ui = params.endpoint_slots = False
        params.slot_save_path = self._directory.name + os.sep
        params.hostnames = [str(socket_path) if has_socket else "127.0.0.1"]
        try:
            self._server = xllamacpp.Server(params)
        except RuntimeError as error:
            raise ModelError(
                f"llama.cpp can't load {gguf_path}. If the file is corrupt, delete it and run again. "
                "FNEXTRACT_ENGINE_LOG=1 shows the cause.",
                fatal=True,
            ) from error
        self._http_error = httpx.HTTPError
        self._client = httpx.Client(
            base_url="http://localhost" if has_socket else self._server.listening_address,
            transport=httpx.HTTPTransport(uds=str(socket_path) if has_socket else None),
            headers={"Authorization": f"Bearer {api_key}"},
            timeout=60,
            trust_env=False,
        )

    def stream_chat_completion(
        self, body: dict[str, Any], on_event: Callable[[dict[str, Any]], bool]
    ) -> None:
        """Run a request on this thread, until it ends or `on_event` returns True."""
        self._server.handle_chat_completions(body | {"stream": True}, on_event)

    @cached_property
    def end_token_ids(self) -> list[int]:
        """The id of the model's end-of-sequence token, if it has one."""
        end_token = self._client.get("/props").raise_for_status().json()["eos_token"]
        response = self._client.post("/tokenize", json={"content": end_token, "parse_special": True})
        return list(response.raise_for_status().json()["tokens"][-1:])

    @cached_property
    def misread_token_ids(self) -> list[int]:
        """The ids of the tokens with a space before punctuation, which llama.cpp's grammars may not see.

        For many tokenizers, the default model's included, a grammar takes " ," for ",".
        """
        token_count = self._client.get("/models").raise_for_status().json()["data"][0]["meta"]["n_vocab"]
        token_ids = [token_id for token_id in range(token_count) if token_id not in self.end_token_ids]
        delimited_ids = [item for token_id in token_ids for item in (token_id, *self.end_token_ids)]
        pieces = self._detokenize(delimited_ids).split(self._detokenize(self.end_token_ids))
        return list(compress(token_ids, map(_SPACE_BEFORE_PUNCTUATION.search, pieces)))

    def copy_slot(self, source_id: int, target_ids: Sequence[int]) -> None:
        """Copy one idle slot's evaluated prompt to others. After a failure, they evaluate it themselves."""
        with suppress(self._http_error):
            self._run_slot_action(source_id, "save")
            for target_id in target_ids:
                self._run_slot_action(target_id, "restore")
        Path(self._directory.name, _SLOT_FILENAME).unlink(missing_ok=True)

    def _detokenize(self, token_ids: list[int]) -> str:
        response = self._client.post("/detokenize", json={"tokens": token_ids})
        return str(response.raise_for_status().json()["content"])

    def _run_slot_action(self, slot_id: int, action: str) -> None:
        url = f"/slots/{slot_id}?action={action}"
        self._client.post(url, json={"filename": _SLOT_FILENAME}).raise_for_status()


def import_engine() -> ModuleType:
    """Import xllamacpp with a short OpenMP spin count, which libgomp reads only as it loads.

    By default its threads spin for milliseconds at each barrier, and the engine runs several times slower
    beside any other busy process. The environment is restored afterwards.
    """
    if "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ:
        return import_extra("xllamacpp", "local")
    os.environ["GOMP_SPINCOUNT"] = str(_SPIN_COUNT)
    try:
        return import_extra("xllamacpp", "local")
    finally:
        del os.environ["GOMP_SPINCOUNT"]


def _build_params(xllamacpp: Any, gguf_path: Path) -> Any:
    params = xllamacpp.CommonParams()
    params.model.path = str(gguf_path)
    params.verbosity = 3 if os.environ.get("FNEXTRACT_ENGINE_LOG") else -1
    params.warmup = False
    params.force_pure_content_parser = True
    params.prefill_assistant = False
    params.n_ctx = CONTEXT_SIZE
    params.n_parallel = SLOT_COUNT
    params.kv_unified = True
    # The slots are the only prefix cache, so the context size bounds it.
    params.cache_idle_slots = False
    params.cache_ram_mib = 0
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _count_cores()
    # llama.cpp offloads as many layers as fit to any other device that its build supports.
    if all(device["name"] in ("CPU", "BLAS") for device in xllamacpp.get_device_info()):
        params.n_batch = params.n_ubatch = _CPU_BATCH_SIZE * max(1, _count_cores() // 2)
        # The weights are repacked for the CPU, so a memory map would hold them a second time.
        params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE
    return params


def _count_cores() -> int:
    """Return the number of physical cores that this process may use."""
    psutil = import_extra("psutil", "local")
    core_count = int(psutil.cpu_count(logical=False) or os.cpu_count() or 1)
    if hasattr(os, "sched_getaffinity"):
        return min(core_count, len(os.sched_getaffinity(0)))
    return core_count
