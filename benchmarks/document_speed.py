"""The CPU time to read text PDFs, here and in MarkItDown; that of OCR; and memory by page count.

    python -m benchmarks.document_speed DATA_DIR [--sample N]

DATA_DIR holds documents/. Each measurement runs in a new process, after a first read that loads the
libraries, and is the fastest of N reads (default 3). MarkItDown has no OCR, so ours is off beside it.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pypdfium2

from benchmarks.table import Row

TARGET_SPEEDUP = 5
TARGET_OCR_SECONDS = 3.5
TARGET_KILOBYTES_PER_PAGE = 100
TEXT_PDF_NAMES = ["warn-report", "federal-register", "chinese-quarterly-report", "two-column-latex"]
PAGE_COUNTS = (64, 320)


def run_in_new_process(function, *args):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def measure_cpu_seconds(read_file, path, sample):
    durations = []
    for _ in range(sample):
        start = time.process_time()
        read_file(path)
        durations.append(time.process_time() - start)
    return min(durations)


def read_without_ocr(path):
    from langchain_fnextract import read_document

    sys.modules["onnxruntime"] = None  # its import then fails, as without the `ocr` extra
    return read_document(path)


def time_text_pdfs(side, paths, sample):
    if side == "peer":
        from markitdown import MarkItDown

        read_file = MarkItDown().convert_local
    else:
        read_file = read_without_ocr
    read_file(paths[-1])
    return [measure_cpu_seconds(read_file, path, sample) for path in paths]


def time_ocr_page(path, sample):
    from langchain_fnextract import read_document

    with tempfile.TemporaryDirectory() as directory:
        repeat_pages(path, 1, Path(directory, "first.pdf"))
        read_document(Path(directory, "first.pdf"))
    return measure_cpu_seconds(read_document, path, sample) / len(pypdfium2.PdfDocument(path))


def repeat_pages(source_path, page_count, output_path):
    source, output = pypdfium2.PdfDocument(source_path), pypdfium2.PdfDocument.new()
    output.import_pages(source, [index % len(source) for index in range(page_count)])
    output.save(output_path)


def measure_peak_kilobytes(path):
    read_without_ocr(path)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # in kilobytes on Linux


def build_memory_row(source_path):
    peaks = []
    with tempfile.TemporaryDirectory() as directory:
        for page_count in PAGE_COUNTS:
            path = Path(directory, f"{page_count}.pdf")
            run_in_new_process(repeat_pages, source_path, page_count, path)
            peaks.append(run_in_new_process(measure_peak_kilobytes, path))
    growth = (peaks[1] - peaks[0]) / (PAGE_COUNTS[1] - PAGE_COUNTS[0])
    work = f"Peak memory for a PDF of {PAGE_COUNTS[0]} and of {PAGE_COUNTS[1]} pages"
    summary = f"{peaks[0] / 1024:.0f} and {peaks[1] / 1024:.0f} MB, {growth:.0f} kB a page"
    goal = f"under {TARGET_KILOBYTES_PER_PAGE} kB a page"
    return Row(work, summary, "", goal, growth < TARGET_KILOBYTES_PER_PAGE)


def run_benchmark(data_dir, sample=3):
    """Yield the table's rows."""
    directory = Path(data_dir, "documents")
    paths = [directory / f"{name}.pdf" for name in TEXT_PDF_NAMES]
    our_times, peer_times = (
        run_in_new_process(time_text_pdfs, side, paths, sample) for side in ("ours", "peer")
    )
    for path, ours, peer in zip(paths, our_times, peer_times, strict=True):
        goal, is_met = f"{TARGET_SPEEDUP}x faster", peer >= TARGET_SPEEDUP * ours
        yield Row(f"Read {path.name}", f"{ours:.2f} CPU s", f"MarkItDown {peer:.2f} CPU s", goal, is_met)
    yield build_memory_row(paths[0])
    seconds = run_in_new_process(time_ocr_page, directory / "image-only-english.pdf", sample)
    yield Row(
        "OCR of a page", f"{seconds:.1f} CPU s", "", f"{TARGET_OCR_SECONDS} s", seconds <= TARGET_OCR_SECONDS
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_dir")
    parser.add_argument("--sample", type=int, default=3)
    options = parser.parse_args()
    for row in run_benchmark(options.data_dir, options.sample):
        print(row, flush=True)
