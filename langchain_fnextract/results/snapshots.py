"""The base of runnables whose stream is snapshots of one result, not pieces of it."""

from collections.abc import AsyncIterator
from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.runnables.utils import Input, Output


class SnapshotRunnable(Runnable[Input, Output]):
    async def astream_log(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        """Stream patches that replace the previous snapshot.

        LangServe's playground concatenates appended outputs, which would repeat records.
        """
        async for patch in super().astream_log(*args, **kwargs):
            for op in patch.ops:
                if op["path"] == "/streamed_output/-":
                    op.update(op="replace", path="/streamed_output", value=[op["value"]])
            yield patch
