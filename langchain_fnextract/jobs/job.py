"""`Job`: one extractor over many documents, with output files and resume."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from rich.console import Console

from ..documents import Document, parse_document
from ..documents.text import StrPath
from ..errors import DocumentError, FnExtractError, MissingExtraError, ModelError
from ..extraction import Extractor
from ..extraction.table_mapping import find_long_tables
from ..models import ChatLocal, Usage
from ..models.batch_endpoint import create_batch_api
from ..results import Extraction, Problem
from ..results.redaction import redact_result
from ..results.serialized import SerializedData
from .batches import BatchRunner
from .coverage import Coverage
from .estimate import Estimate, compute_estimate
from .journal import Journal
from .meter import JobStoppedError, MeteredStore, validate_max_cost
from .output_set import OutputSet
from .pool import OrderedPool
from .progress import Summary, show_progress
from .reader import DocumentReader
from .sources import InputScan, JobInput, describe_empty_directory

if TYPE_CHECKING:
    from sqlalchemy import URL

# Seconds to wait for in-flight requests when the job stops, since they are billed either way.
_INTERRUPT_TIMEOUT = 5.0
_ERROR_TIMEOUT = 30.0
_READ_AHEAD_COUNT = 2
_LONG_TABLE_ROW_COUNT = 100
_ROW_USAGE_FIELDS = {"mapped_rows", "model_rows", "unmapped_reason"}  # The meter counts the others.
_MAPPING_NOTICE = (
    "An input has a long table. With --infer-table-mapping, the model reads only a sample of its rows."
)

_Pool = OrderedPool[JobInput, tuple[JobInput, Extraction[Any]]]


class Job:
    """Extracts from files, directories and JSON Lines. Running the same job again resumes it.

    `inputs` holds `Path`s, `{"id", "text"}` dicts and LangChain `Document`s. `output` ends in
    `.jsonl`, `.csv`, `.xlsx` or `.parquet`, or is a SQLite or PostgreSQL URL, whose main table is `table`.
    `html` is the review page. The journal is in the output's directory, or for PostgreSQL in the working
    directory, unless `journal` is set. `ray` is `True` or a cluster's address. `exclude` holds
    the paths, or open descriptors, of files that are never inputs, such as the examples.
    A run stops, and can be resumed, once it has used `max_tokens` tokens or `max_cost` US dollars.
    `batch` sends the requests through OpenAI's or Anthropic's batch API, at half price.
    """

    def __init__(
        self,
        extractor: Extractor[Any],
        inputs: os.PathLike[str] | Iterable[Any],
        *,
        output: "StrPath | URL | None" = None,
        table: str | None = None,
        html: StrPath | None = None,
        journal: StrPath | None = None,
        max_tokens: int | None = None,
        max_cost: Decimal | float | None = None,
        batch: bool = False,
        password: str | None = None,
        ray: bool | str = False,
        exclude: Iterable[StrPath | int] = (),
    ) -> None:
        is_single_input = isinstance(inputs, os.PathLike | str | Mapping) or hasattr(inputs, "page_content")
        self._inputs: Any = [inputs] if is_single_input else inputs
        known_inputs = self._inputs if isinstance(self._inputs, Sequence) else ()
        self._input_paths = [item for item in known_inputs if isinstance(item, os.PathLike)]
        self._extractor = extractor
        self._max_tokens, self._password, self._ray = max_tokens, password, ray
        self._max_cost = validate_max_cost(max_cost, extractor.requester)
        if extractor.verifier:
            validate_max_cost(max_cost, extractor.verifier.requester)
            if batch:
                raise DocumentError("A batch holds one model's requests. Remove --batch or --verifier.")
        self._outputs = OutputSet(extractor.schema, output, table, html, journal)
        for path in self._input_paths:
            self._outputs.check_input(path)
        self.journal = self._outputs.journal_path
        self._batch_api = create_batch_api(extractor.requester) if batch else None
        self._batch_runner: BatchRunner | None = None
        if batch:
            self._prepare_for_batches()
        self._excluded_files = {_identify_file(file) for file in exclude} - {None}
        self.notices: list[str] = []
        """One sentence for each file that the last run or estimate skipped or renamed."""
        self._meter = MeteredStore(None, None)
        self._counts = Summary()
        self._are_inputs_consumed = False

    @property
    def summary(self) -> Summary:
        """The totals so far. Safe to read from another thread."""
        return replace(
            self._counts, usage=self._meter.usage + self._counts.usage, reused=self._meter.reused_count
        )

    @property
    def output_names(self) -> list[str]:
        """The database's URL without its password, and the path of each output file."""
        return self._outputs.names

    @property
    def partial_outputs(self) -> list[Path]:
        """The valid files in which the last run left its results, if it replaced no output."""
        return self._outputs.partial_paths

    def run(self, *, progress: bool | None = None) -> Summary:
        """Write the outputs. `progress` shows a progress bar; the default is on in a terminal or notebook.

        A document that fails is counted and reported in its row. An error that affects every document
        stops the job, and its `.partial` is the `Summary` so far. If no document succeeds and the existing
        output has results, this raises `DocumentError` and leaves the output unchanged.
        """
        if not self.output_names:
            raise DocumentError("Job.run() requires output= or html=. Pass one, or iterate over results().")
        for _ in self.results(progress=progress):
            pass
        return self.summary

    def results(self, *, progress: bool | Console | None = False) -> Generator[Extraction[Any], None, None]:
        """Run the job, and yield each document's result, in input order."""
        with ExitStack() as stack:
            self.notices = []
            journal = stack.enter_context(self._outputs.open_all(self.notices))
            self._counts = Summary()
            self._meter = MeteredStore(
                journal or self._extractor.requester.store, self._max_tokens, self._max_cost
            )
            stack.callback(self._meter.delete_discarded_replies)
            self._batch_runner = self._create_batch_runner(journal)
            pool = self._create_pool(stack, journal)
            self._start_progress_bar(stack, progress, journal)
            scan, coverage = self._scan_inputs(journal, self.notices), Coverage()
            try:
                if self._batch_runner:
                    self._batch_runner.run_rounds(lambda: self._scan_inputs(journal, []), pool.map)
                for job_input, result in pool.map(scan):
                    yield self._record_result(job_input, result, pool, coverage)
            except BaseException as error:
                self._stop_workers(error, pool)
                if isinstance(error, JobStoppedError | ModelError):
                    for job_input, result in pool.iter_finished():
                        yield self._record_result(job_input, result, pool, coverage)
                self._save_partial_and_raise(error)
            pool.close(None)
            if self._batch_runner:
                self._batch_runner.finish_job()
            self._check_has_documents(scan)
            self._outputs.publish_files(coverage, scan, self.summary)

    def estimate(self) -> Estimate:
        """Read every document and count its first requests. Nothing is sent, and no output is written."""
        with ExitStack() as stack:
            journal = None
            if self.journal and self.journal.exists():
                journal = stack.enter_context(Journal(self.journal))
            self.notices = []
            scan = self._scan_inputs(journal, self.notices)
            reader = DocumentReader(journal, self._password, vision=self._extractor.vision)
            documents = self._inspect_documents(map(reader.read_input, scan))
            estimate = compute_estimate(documents, self._extractor, journal, is_batch=bool(self._batch_api))
        if not estimate.documents and scan.empty_directories:
            estimate.unreadable.append(describe_empty_directory(scan.empty_directories[0]))
        return estimate

    def _prepare_for_batches(self) -> None:
        """Reject options that don't work with batches, and keep the inputs, which each round reads."""
        if self.journal is None:
            raise DocumentError("--batch needs a journal for the batches' ids. Add -o or --journal.")
        if self._max_tokens is not None or self._max_cost is not None:
            raise DocumentError(
                "A batch is billed whole, so --max-cost and --max-tokens can't stop it. "
                "Omit them, and see the estimate with --dry-run."
            )
        if isinstance(self._inputs, Iterator):
            self._inputs = list(self._inputs)

    def _create_batch_runner(self, journal: Journal | None) -> BatchRunner | None:
        if journal and self._batch_api:
            self._meter.count_keys_once()
            return BatchRunner(self._extractor.requester, self._batch_api, journal)
        if journal and journal.list_batches():
            raise DocumentError(
                f"{journal.path} belongs to an unfinished batch job, whose requests would be paid for "
                "again. Add --batch, or name another output."
            )
        return None

    def _scan_inputs(self, journal: Journal | None, notices: list[str]) -> InputScan:
        if self._are_inputs_consumed:
            raise DocumentError("inputs is an iterator that an earlier run consumed. Create a new Job.")
        self._are_inputs_consumed = isinstance(self._inputs, Iterator)
        is_job_file = partial(self._outputs.is_job_file, journal, journal.list_files() if journal else set())

        def is_excluded(path: Path) -> bool:
            return bool(self._excluded_files) and _identify_file(path) in self._excluded_files

        return InputScan(self._inputs, is_job_file, is_excluded, notices)

    def _start_progress_bar(
        self, stack: ExitStack, progress: bool | Console | None, journal: Journal | None
    ) -> None:
        console = progress if isinstance(progress, Console) else Console(stderr=True)
        if progress is None:
            progress = console.is_terminal or console.is_jupyter
        if not progress:
            return
        total = None
        if isinstance(self._inputs, Sequence):
            total = sum(1 for _ in self._scan_inputs(journal, []))
        in_process = self._extractor.requester.profile.runs_in_process and not self._ray
        runner = self._batch_runner
        stack.enter_context(
            show_progress(
                console,
                total,
                lambda: self.summary,
                lambda: runner.status if runner else "",
                after_first_reply=in_process,
            )
        )

    def _check_has_documents(self, scan: InputScan) -> None:
        if self._counts.documents:
            return
        if scan.empty_directories:
            raise DocumentError(describe_empty_directory(scan.empty_directories[0]))
        if self.output_names or self._input_paths:
            raise DocumentError("The job has no documents, so nothing was written. Check its inputs.")

    def _create_pool(self, stack: ExitStack, journal: Journal | None) -> _Pool:
        options: dict[str, Any] = {"store": self._meter, "on_error": "collect"}
        parse: Callable[..., Document] = parse_document
        worker_count = self._extractor.max_concurrency + _READ_AHEAD_COUNT
        if self._ray:
            from .cluster import connect_cluster

            cluster = stack.enter_context(connect_cluster(self._ray))
            parse = cluster.parse_document
            worker_count += cluster.cpu_count
            if isinstance(self._extractor.model, ChatLocal):
                options["model"] = cluster.deploy_model(self._extractor.model)
        if self._batch_runner:
            options["model"] = self._batch_runner.endpoint
        extractor, meter = self._extractor.with_options(**options), self._meter
        null_data = SerializedData(None, self._extractor.schema.output_json_schema)
        reader = DocumentReader(journal, self._password, parse, vision=self._extractor.vision)
        output_directory = self._outputs.directory

        def process_input(job_input: JobInput) -> tuple[JobInput, Extraction[Any]]:
            document, origin = reader.read_with_origin(job_input, output_directory)
            result = _extract_document(document, extractor, meter)
            if origin and job_input.text_id:  # `name` may have a suffix that depends on the other inputs
                origin["id"] = job_input.text_id
            result.source, result.origin = job_input.name, origin
            result.serialized = result.serialized or null_data  # so that a failure has the schema's columns
            return job_input, result

        return OrderedPool(process_input, worker_count)

    def _record_result(
        self, job_input: JobInput, result: Extraction[Any], pool: _Pool, coverage: Coverage
    ) -> Extraction[Any]:
        """Add `result` to the outputs, the coverage and the totals, and return it."""
        redacted_result = redact_result(result)
        record_count = len(redacted_result.records())  # `result` would compare its data for mutations again
        coverage.add_result(result, record_count, job_input)
        self._outputs.add_result(redacted_result, job_input, is_next_ready=pool.has_finished_result())
        counts = self._counts
        self._counts = Summary(
            counts.documents + 1,
            counts.failed + (not result.complete),
            counts.records + record_count,
            counts.usage + Usage(**result.usage.model_dump(include=_ROW_USAGE_FIELDS)),
            warnings=counts.warnings + len(redacted_result.warnings),
        )
        if record_count >= _LONG_TABLE_ROW_COUNT:
            self._suggest_table_mapping(Document(result.text))
        return result

    def _inspect_documents(
        self, documents: Iterable[Document | FnExtractError]
    ) -> Iterator[Document | FnExtractError]:
        for document in documents:
            if isinstance(document, Document):
                self._suggest_table_mapping(document)
            yield document

    def _suggest_table_mapping(self, document: Document) -> None:
        """Add a notice, once, if the option could save most of the output tokens for `document`."""
        if self._extractor.options["infer_table_mapping"] or _MAPPING_NOTICE in self.notices:
            return
        if sum(map(len, find_long_tables(document))) >= _LONG_TABLE_ROW_COUNT:
            self.notices.insert(0, _MAPPING_NOTICE)

    def _stop_workers(self, error: BaseException, pool: _Pool) -> None:
        """Block new requests, and wait for those in flight."""
        self._meter.stop_requests(error)
        timeout: float | None = _ERROR_TIMEOUT
        if not isinstance(error, Exception):
            timeout = _INTERRUPT_TIMEOUT
        elif self._meter.is_over_budget:
            timeout = None
        pool.close(timeout, self._meter.list_request_threads())

    def _save_partial_and_raise(self, error: BaseException) -> NoReturn:
        """Write the partial outputs, then raise the error that stopped the job, with the summary so far."""
        self._outputs.save_partial_files()
        if isinstance(error, JobStoppedError):
            error = self._meter.stop_reason or error
        if isinstance(error, FnExtractError):
            error.partial = self.summary
        raise error from error.__cause__


def _identify_file(file: StrPath | int) -> tuple[int, int] | None:
    """Return the device and inode of a path or descriptor, or None if it has none."""
    try:
        status = os.stat(file)  # noqa: PTH116 (it also takes a descriptor)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if status.st_ino else None


def _extract_document(
    document: Document | FnExtractError, extractor: Extractor[Any], meter: MeteredStore
) -> Extraction[Any]:
    """Return the result for `document`, with a failure as its problem. Raise only what stops the job."""
    if not isinstance(document, Document):
        return Extraction(data=None, problems=[Problem(kind="unread", message=str(document), error=document)])
    try:
        return extractor.invoke(document)
    except JobStoppedError:
        raise
    except Exception as error:  # such as a bug in the user's validator that only this text triggers
        if isinstance(error, ModelError | MissingExtraError) and getattr(error, "fatal", True):
            meter.stop_requests(error)
            raise
        message = str(error) if isinstance(error, FnExtractError) else f"{type(error).__name__}: {error}"
        problem = Problem(kind="failed_chunk", message=message, start=0, end=len(document.text), error=error)
        return Extraction(data=None, problems=[problem], text=document.text)
