"""`Extractor`: text in, typed records with evidence out."""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing
from functools import partial
from typing import Any, Generic, Literal, TypeVar

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import get_config_list, run_in_executor
from pydantic import BaseModel

from ..concurrency import run_cpu_work, run_interruptibly
from ..errors import SchemaError, truncate_repr, validate_minimum
from ..models import Driver, ReplyStore, Request, Requester, resolve_model
from ..models.choice import Model
from ..prompts import create_prompter
from ..prompts.examples import ExamplePool, ExampleSource
from ..records.fields import FieldIndex
from ..results import Extraction
from ..results.output_schema import build_output_model
from ..results.revision import Check
from ..results.snapshots import SnapshotRunnable
from ..schema import as_schema
from .chunk_extraction import ChunkExtractor
from .inputs import ExtractionInput, LoadedInput, RawInput, load_input
from .run import ExtractionRun, Stages

T = TypeVar("T")


class Extractor(SnapshotRunnable[RawInput, Extraction[T]], Generic[T]):
    """Extracts a schema's data from a text or document of any length.

    Args:
        schema: A Pydantic model, dataclass, TypedDict, `list[...]` of one, function or JSON Schema.
        model: A LangChain model or its name. By default `FNEXTRACT_MODEL`, or else the embedded model.
        examples: `(text, output)` pairs, ready messages, or a LangChain example selector.
        instructions: More guidance for the model.
        checks: Functions of the data that return `{pointer: reason}`, which joins the result's `warnings`.
        verifier: A model for a second, independent extraction. Disagreements become warnings or omissions.
        vision: Whether to send the page images of a PDF or image file beside its text.
        infer_table_mapping: Whether code extracts the rows of long tables that a sample of them proves.
        method: "function_calling", "json_schema", "json_mode", "python" or "raven".
        on_error: "raise" an `IncompleteExtractionError`, or "collect" failures in the result's `problems`.
        chunk_size: The characters to read in one request. By default, what suits the model's limits.
        max_concurrency: The requests in flight at once, over all documents and chunks.
        max_repairs: The maximum number of repair requests for a chunk.
        max_retries: How often to repeat a request after a rate limit, server error or timeout.
        timeout: The seconds that one request may take.
        validation_context: What the schema's Pydantic validators get as `info.context`.
        store: Keeps finished requests, as a job's journal does.
    """

    def __init__(
        self,
        schema: type[T] | Any,
        model: Model | str | None = None,
        *,
        examples: ExampleSource = (),
        instructions: str | None = None,
        checks: Sequence[Check] = (),
        verifier: Model | str | None = None,
        vision: bool = False,
        infer_table_mapping: bool = False,
        method: str | None = None,
        on_error: Literal["raise", "collect"] = "raise",
        chunk_size: int | None = None,
        max_concurrency: int = 8,
        max_repairs: int | None = None,
        max_retries: int | None = None,
        timeout: float | None = None,
        validation_context: Any = None,
        store: ReplyStore | None = None,
    ) -> None:
        if on_error not in ("raise", "collect"):
            raise SchemaError(f"on_error must be 'raise' or 'collect', got {on_error!r}.")
        validate_minimum(1, is_integer=True, chunk_size=chunk_size, max_concurrency=max_concurrency)
        validate_minimum(0, is_integer=True, max_repairs=max_repairs, max_retries=max_retries)
        if not isinstance(checks, Sequence) or not all(map(callable, checks)):
            raise SchemaError(f"checks must be a list of functions, got {truncate_repr(checks)}.")
        self.schema = as_schema(schema).with_validation_context(validation_context)
        self.model = resolve_model(model)
        self.requester = Requester(
            self.model, max_concurrency=max_concurrency, timeout=timeout, max_retries=max_retries, store=store
        )
        self.vision = vision
        if vision:
            if method == "raven":
                raise SchemaError("method='raven' can't send images. Remove it or vision=True.")
            self.requester.require_image_support()
        self._fields = FieldIndex(self.schema)
        self._prompter = create_prompter(method, self.requester, self.schema, self._fields, instructions)
        if isinstance(examples, Iterator):
            examples = list(examples)
        self._examples = (
            examples
            if isinstance(examples, ExamplePool)
            else ExamplePool(examples, self.schema, self._fields)
        )
        self.on_error = on_error
        self.chunk_size = chunk_size
        self.max_concurrency = min(max_concurrency, self.requester.profile.max_concurrency or max_concurrency)
        self.max_repairs = self._prompter.max_repairs if max_repairs is None else max_repairs
        self.options: dict[str, Any] = {
            "schema": schema,
            "model": self.model,
            "examples": examples,
            "instructions": instructions,
            "checks": tuple(checks),
            "verifier": None if verifier is None else resolve_model(verifier),
            "vision": vision,
            "infer_table_mapping": infer_table_mapping,
            "method": method,
            "on_error": on_error,
            "chunk_size": chunk_size,
            "max_concurrency": max_concurrency,
            "max_repairs": max_repairs,
            "max_retries": max_retries,
            "timeout": timeout,
            "validation_context": validation_context,
            "store": store,
        }
        self.verifier: Extractor[T] | None = None
        if verifier is not None:
            self.verifier = self.with_options(
                model=self.options["verifier"], verifier=None, checks=(), method=None
            )

    def with_options(self, **overrides: Any) -> "Extractor[T]":
        """Return a new extractor with some of the constructor's arguments changed."""
        validated = {} if "schema" in overrides else {"examples": self._examples}
        return Extractor(**{**self.options, **validated, **overrides})

    @property
    def InputType(self) -> Any:
        return ExtractionInput

    @property
    def OutputType(self) -> Any:
        return Extraction

    def get_output_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        return build_output_model(self.schema)

    def invoke(self, input: RawInput, config: RunnableConfig | None = None, **kwargs: Any) -> Extraction[T]:
        def extract_source(source: RawInput, config: RunnableConfig) -> Extraction[T]:
            run = self._create_run(load_input(source))
            for _ in self._run_chunks(run, config):
                pass
            return run.build_final_result()

        return self._call_with_config(extract_source, input, config)  # type: ignore[arg-type]

    async def ainvoke(
        self, input: RawInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Extraction[T]:
        async def extract_source(source: RawInput, config: RunnableConfig) -> Extraction[T]:
            run = await self._acreate_run(source)
            async for _ in self._arun_chunks(run, config):
                pass
            return await run_cpu_work(run.build_final_result, in_thread=run.is_large)

        return await self._acall_with_config(extract_source, input, config)  # type: ignore[arg-type]

    def stream(
        self, input: RawInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Extraction[T]]:
        """Yield growing snapshots, of which the last equals `invoke`'s result."""

        def iter_snapshots(sources: Iterator[RawInput], config: RunnableConfig) -> Iterator[Extraction[T]]:
            run = self._create_run(load_input(next(sources)))
            for _ in self._run_chunks(run, config):
                if (snapshot := run.build_snapshot()) is not None:
                    yield snapshot
            yield run.build_final_result()

        return self._transform_stream_with_config(iter([input]), iter_snapshots, config)  # type: ignore[arg-type]

    async def astream(
        self, input: RawInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Extraction[T]]:
        async def iter_input() -> AsyncIterator[RawInput]:
            yield input

        async def iter_snapshots(
            sources: AsyncIterator[RawInput], config: RunnableConfig
        ) -> AsyncIterator[Extraction[T]]:
            run = await self._acreate_run(await anext(sources))
            async for _ in self._arun_chunks(run, config):
                snapshot = await run_cpu_work(run.build_snapshot, in_thread=run.is_large)
                if snapshot is not None:
                    yield snapshot
            yield await run_cpu_work(run.build_final_result, in_thread=run.is_large)

        async for snapshot in self._atransform_stream_with_config(iter_input(), iter_snapshots, config):  # type: ignore[arg-type]
            yield snapshot

    def iter_records(self, input: RawInput, config: RunnableConfig | None = None) -> Iterator[Any]:
        """Yield each record as soon as no later chunk can change it. An error is raised after the last."""
        run = self._create_run(load_input(input))
        for _ in self._run_chunks(run, ensure_config(config)):
            yield from run.iter_finished_records()
        yield from run.iter_remaining_records()

    async def aiter_records(
        self, input: RawInput, config: RunnableConfig | None = None
    ) -> AsyncIterator[Any]:
        run = await self._acreate_run(input)
        async for _ in self._arun_chunks(run, ensure_config(config)):
            for record in run.iter_finished_records():
                yield record
        for record in run.iter_remaining_records():
            yield record

    def batch(self, inputs: list[RawInput], config: Any = None, **kwargs: Any) -> list[Extraction[T]]:
        # LangChain's default is a thread for each core, however many requests may be in flight.
        configs = get_config_list(config, len(inputs))
        limited = [
            {**one, "max_concurrency": one.get("max_concurrency") or self.max_concurrency} for one in configs
        ]
        run_batch = partial(super().batch, inputs, limited, **kwargs)  # type: ignore[arg-type]
        return run_interruptibly(run_batch) if self.requester.profile.runs_in_process else run_batch()

    def build_initial_requests(self, input: RawInput) -> list[Request]:
        """Return the first request for each chunk of `input`, without sending it."""
        return list(self.iter_initial_requests(input))

    def iter_initial_requests(self, input: RawInput) -> Iterator[Request]:
        """Yield those requests one at a time, so that only one holds page images."""
        return self._create_run(load_input(input)).iter_initial_requests()

    def _create_run(self, source: LoadedInput) -> ExtractionRun:
        if self.vision:
            source = source.with_vision()
        examples = self._examples
        if source.examples is not None:
            examples = ExamplePool(source.examples, self.schema, self._fields)
        prompter = self._prompter
        if source.instructions:
            instructions = "\n\n".join(filter(None, [prompter.instructions, source.instructions]))
            prompter = create_prompter(
                self.options["method"], self.requester, self.schema, self._fields, instructions
            )
        extractor = ChunkExtractor(
            source.document, prompter, examples, self.requester, self.max_repairs, history=source.history
        )
        return ExtractionRun(
            extractor,
            source,
            self.chunk_size,
            collects_errors=self.on_error == "collect",
            checks=self.options["checks"],
            infers_table_mapping=self.options["infer_table_mapping"],
        )

    async def _acreate_run(self, source: RawInput) -> ExtractionRun:
        if isinstance(source, os.PathLike | Iterator):
            loaded = await run_in_executor(None, load_input, source)
        else:
            loaded = load_input(source)
        return await run_cpu_work(self._create_run, loaded, in_thread=loaded.is_large)

    def _run_chunks(self, run: ExtractionRun, config: RunnableConfig) -> Iterator[None]:
        """Extract the chunks concurrently, and yield after adding each to `run` in document order."""
        driver = Driver(self.requester, config)
        self._run_stages(driver, run.iter_initial_stages())
        with closing(driver.run_generators(run.chunk_steps, self.max_concurrency)) as outcomes:
            for outcome in outcomes:
                yield from driver.stream(run.add_outcome(outcome))
                yield
        self._run_stages(driver, run.iter_final_stages())
        if self.verifier and run.is_verifiable:
            second_run = self.verifier._create_run(run.source)
            for _ in self.verifier._run_chunks(second_run, config):
                pass
            run.add_verification(second_run)

    async def _arun_chunks(self, run: ExtractionRun, config: RunnableConfig) -> AsyncIterator[None]:
        driver = Driver(self.requester, config, run.is_large)
        await self._arun_stages(driver, run.iter_initial_stages())
        async with aclosing(driver.arun_generators(run.chunk_steps, self.max_concurrency)) as outcomes:
            async for outcome in outcomes:
                async for _ in driver.astream(run.add_outcome(outcome)):
                    pass
                yield
        await self._arun_stages(driver, run.iter_final_stages())
        if self.verifier and run.is_verifiable:
            second_run = await run_cpu_work(self.verifier._create_run, run.source, in_thread=run.is_large)
            async for _ in self.verifier._arun_chunks(second_run, config):
                pass
            await run_cpu_work(run.add_verification, second_run, in_thread=run.is_large)

    def _run_stages(self, driver: Driver, stages: Stages) -> None:
        for steps, stage_outcomes in stages:
            stage_outcomes += driver.run_generators(steps, self.max_concurrency)

    async def _arun_stages(self, driver: Driver, stages: Stages) -> None:
        while stage := await run_cpu_work(next, stages, None, in_thread=driver.in_thread):
            steps, stage_outcomes = stage
            async with aclosing(driver.arun_generators(steps, self.max_concurrency)) as outcomes:
                stage_outcomes += [outcome async for outcome in outcomes]


def extract(source: RawInput, schema: type[T] | Any, **options: Any) -> Extraction[T]:
    """Return the extraction of `schema` from `source`. `options` are passed to `Extractor`."""
    extractor: Extractor[T] = Extractor(schema, **options)
    return extractor.invoke(source)
