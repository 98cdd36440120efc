"""CPU time to align 1,000 values, a tenth of them absent, in 1 MB of text: ours and LangExtract's resolver.

    python -m benchmarks.alignment_speed

Both get the same seeded text and values, in the text's order, and each side's correct offsets are counted.
The peer durations in a child process that has a timeout.
"""

import json
import os
import random
import subprocess
import sys
import time
import timeit
from importlib.util import find_spec
from pathlib import Path

from benchmarks.table import Row
from langchain_fnextract.alignment import align_values, locate

TEXT_LENGTH, VALUE_COUNT, MIN_SPEEDUP = 1_000_000, 1000, 10
PEER_TIMEOUT = 120  # wall-clock seconds


def generate_workload(count):
    """Return a text, `count` values, and the start offset of each value or None if it is absent."""
    rng = random.Random(0)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
    words = ["".join(rng.choices(syllables, k=rng.randint(1, 4))) for _ in range(5000)]
    text, values, starts = "", [], []
    for index in range(count):
        while len(text) < TEXT_LENGTH * (index + 1) // count:
            sentence = " ".join(rng.choices(words, k=rng.randint(6, 18))).capitalize()
            text += sentence + rng.choice([". ", ". ", ".\n"])
        values.append(f"{rng.choice(words).title()} {rng.choice(words).title()} {rng.randint(100, 999)}")
        if index % 10 == 9:
            starts.append(None)
        else:
            starts.append(len(text) + len("See "))
            text += f"See {values[-1]} there. "
    return text, values, starts


def find_our_starts(text, values):
    return [evidence and evidence.start for evidence in locate(text, values)]


def find_peer_starts(text, values):
    from langextract.data import Extraction
    from langextract.resolver import Resolver

    extractions = [Extraction(extraction_class="value", extraction_text=value) for value in values]
    list(Resolver().align(extractions, text, token_offset=0, char_offset=0))
    return [item.char_interval and item.char_interval.start_pos for item in extractions]


def measure_alignment(find_starts, count):
    """Return the CPU seconds of `find_starts` for `count` values, and the number of correct offsets."""
    text, values, expected = generate_workload(count)
    find_starts("Warm up.", ["Warm"])
    start_time = time.process_time()
    starts = find_starts(text, values)
    return time.process_time() - start_time, sum(a == b for a, b in zip(starts, expected, strict=True))


def measure_peer(count):
    """Return `measure_alignment` for the peer, or its CPU seconds and None if it timed out."""
    start_times = os.times()
    try:
        command = [sys.executable, "-m", __spec__.name, "--peer", str(count)]
        return json.loads(
            subprocess.run(command, capture_output=True, check=True, timeout=PEER_TIMEOUT).stdout
        )
    except subprocess.TimeoutExpired:
        return os.times().children_user - start_times.children_user, None


def measure_small_text_ms():
    """Return the median CPU milliseconds to align 20 records in a short text."""
    rng = random.Random(0)
    names = "Petra Anna Jonas Mira Oskar Lena Tariq Noor Ivan Sofia"
    names += " Hugo Elin Marco Yara Felix Ida Omar Nina Paul Rosa"
    people, sentences = [], []
    for index, name in enumerate(names.split()):
        person = {
            "name": f"{name} Lind",
            "age": rng.randint(20, 70),
            "city": rng.choice(["Porto", "Leeds", "Graz"]),
        }
        sentence = "{name} is {age} years old and has for a long time lived in {city}".format(**person)
        if index % 2:
            person["height"] = rng.randint(150, 199) / 100
            sentence += f", and is {person['height']:.2f} m tall"
        people.append(person)
        sentences.append(sentence + ".")
    text = " ".join(sentences)
    durations = timeit.repeat(
        lambda: align_values(text, {"people": people}), number=50, repeat=21, timer=time.process_time
    )
    return sorted(durations)[len(durations) // 2] / 50 * 1000


def run_benchmark(data_dir: Path | None = None, sample: int | None = None) -> list[Row]:
    """Return the table's row. The workload is generated at a fixed size, so the arguments are unused."""
    seconds, correct_count = sorted(measure_alignment(find_our_starts, VALUE_COUNT) for _ in range(3))[1]
    peer, met = "langextract is not installed", None
    if find_spec("langextract"):
        peer_seconds, peer_correct_count = measure_peer(VALUE_COUNT)
        outcome = "stopped unfinished" if peer_correct_count is None else f"{peer_correct_count:,} right"
        peer = f"LangExtract {peer_seconds:.1f} s, {outcome}"
        met = correct_count == VALUE_COUNT and peer_seconds >= MIN_SPEEDUP * seconds
    return [
        Row(
            work="Aligning 1,000 values, a tenth absent, in 1 MB (CPU)",
            ours=f"{seconds:.2f} s, {correct_count:,} right",
            peer=peer,
            goal=f"{MIN_SPEEDUP}x faster",
            met=met,
        )
    ]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        print(json.dumps(measure_alignment(find_peer_starts, int(sys.argv[2]))))
    else:
        print(*run_benchmark(), sep="\n")
        print(f"20 records, 70 values, in 1.5 KB: {measure_small_text_ms():.2f} ms")
