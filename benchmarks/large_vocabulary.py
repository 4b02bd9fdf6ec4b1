"""Times HDecode beside HTK's on 64,000 words, with a trigram and cross-word triphones.

    python benchmarks/large_vocabulary.py HTK_BIN CMUDICT WORKSPACE

Only the pronunciations are real. The text comes from a random Markov source with Zipf's word
frequencies. The models are random, and the features are sampled from them, with correlated noise.
Times are CPU seconds on one core.
"""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from htkav import Recogniser
from htkav.asr.language import read_arpa_graph
from htkav.corpus.dictionaries import read_pronunciations
from htkav.formats.dictionary import Dictionary, Pronunciation, write_dictionary
from htkav.formats.kinds import Kind
from htkav.formats.labels import Entry, Label, write_mlf
from htkav.formats.model_writer import write_models
from htkav.formats.models import Array, Gaussian, Hmm, Mixture, ModelSet, State
from htkav.formats.ngrams.arpa import write_arpa
from htkav.formats.parameters import Parameters, read_parameters, write_parameters
from htkav.formats.results import parse_report
from htkav.formats.script import read_script, write_hmm_list
from htkav.language.kneser_ney import estimate_kneser_ney
from htkav.utils.files import write_file, write_lines

WORD_COUNT = 64_000
TRAINING_SENTENCE_COUNT = 200_000
TEST_SENTENCE_COUNT = 20
DIMENSION = 39
COMPONENT_COUNT = 8
CONTEXT_CLASS_COUNT = 6  # On each side of a state, which gives about 4,000 tied states.
NOISE_DEVIATION = 1.0
NOISE_CORRELATION = 0.8  # Between consecutive frames.
SELF_LOOP_PROBABILITY = 0.62
BEAMS = (110, 130)


class Measurement(NamedTuple):
    """The CPU seconds and the peak resident memory of one process."""

    seconds: float
    megabytes: float


def select_words(path: Path, rng: np.random.Generator) -> Dictionary:
    """Return `WORD_COUNT` words of CMUdict without stress, the frequent and short ones first."""
    dictionary = {word: e for word, e in read_pronunciations(path).items() if word.isalpha()}
    words = rng.choice(sorted(dictionary), WORD_COUNT, replace=False).tolist()
    words.sort(key=lambda word: len(dictionary[word][0].phones) + rng.normal(0, 2))
    spellings = {
        word: {tuple(phone.rstrip("012") for phone in e.phones): None for e in dictionary[word]}
        for word in words
    }
    return {word: list(map(Pronunciation, variants)) for word, variants in spellings.items()}


def generate_sentences(words: list[str], count: int, rng: np.random.Generator) -> list[list[str]]:
    """Sample sentences in which a word depends on none, one or both of the two words before it."""
    cumulative = np.cumsum(1 / (np.arange(len(words)) + 2.7))
    columns = [np.zeros(count, np.uint64)] * 2
    for _ in range(20):
        context_length = rng.choice(3, count, p=(0.25, 0.55, 0.2))
        # A hash of the context and a small random rank selects among that context's own words.
        code = rng.zipf(1.5, count).astype(np.uint64) + (columns[-1] << 20)
        code += np.where(context_length == 2, (columns[-2] + 1) << 40, 0)
        for _ in range(2):
            code = (code ^ (code >> 31)) * np.uint64(0x9E3779B97F4A7C15)
        uniform = np.where(context_length == 0, rng.random(count), (code >> 11) / 2.0**53)
        columns.append(np.searchsorted(cumulative, uniform * cumulative[-1]).astype(np.uint64))
    rows = zip(np.column_stack(columns[2:]).tolist(), rng.integers(8, 21, count), strict=True)
    return [[words[index] for index in row[:length]] for row, length in rows]


def create_models(phones: list[str], rng: np.random.Generator) -> ModelSet:
    """Return all cross-word triphones of `phones`, whose states are tied by context classes."""
    models = ModelSet(Kind("USER"), (DIMENSION,))
    matrix = np.eye(5, k=1)
    matrix[1:4] = SELF_LOOP_PROBABILITY * np.eye(5)[1:4] + (1 - SELF_LOOP_PROBABILITY) * matrix[1:4]
    models.define_macro("t", "phone", transitions := Array(matrix))

    def create_state(name: str, centre: np.ndarray) -> State:
        means = centre + rng.normal(0, 0.3, (COMPONENT_COUNT, DIMENSION))
        variances = rng.uniform(0.7, 1.3, means.shape)
        components = list(map(Gaussian, map(Array, means), map(Array, variances), strict=True))
        state = State([Mixture([1 / COMPONENT_COUNT] * COMPONENT_COUNT, components)])
        models.define_macro("s", name, state)
        return state

    def define_model(name: str, hmm: Hmm) -> Hmm:
        models.define_macro("h", name, hmm)
        return hmm

    silence = [create_state(f"sil_{index}", rng.normal(0, 1, DIMENSION)) for index in range(3)]
    pause = Array(np.array([[0, 0.1, 0.9], [0, 0.7, 0.3], [0, 0, 0]]))
    models.logical["sil"] = define_model("sil", Hmm(silence, transitions))
    models.logical["sp"] = define_model("sp", Hmm(silence[1:2], pause))
    contexts = [*phones, "sil"]
    for phone in phones:
        classes = rng.integers(0, CONTEXT_CLASS_COUNT, (2, len(contexts)))
        shifts = rng.normal(0, 0.2, (2, CONTEXT_CLASS_COUNT, DIMENSION))
        centres = rng.normal(0, 0.4, DIMENSION) + rng.normal(0, 0.3, (3, DIMENSION))
        physical = {}
        for left, right in product(range(CONTEXT_CLASS_COUNT), repeat=2):
            shift = shifts[0, left] + shifts[1, right]
            name = f"L{left}-{phone}+R{right}"
            states = [create_state(f"{name}_{i}", centres[i] + shift) for i in range(3)]
            physical[left, right] = define_model(name, Hmm(states, transitions))
        for (i, left), (j, right) in product(enumerate(contexts), repeat=2):
            models.logical[f"{left}-{phone}+{right}"] = physical[classes[0, i], classes[1, j]]
    return models


def generate_frames(phones: list[str], models: ModelSet, rng: np.random.Generator) -> np.ndarray:
    """Sample the features of a sentence of `phones`, between two silences."""
    contexts = zip(["sil", *phones], phones, [*phones[1:], "sil"], strict=False)
    means = []
    for name in ("sil", *(f"{left}-{phone}+{right}" for left, phone, right in contexts), "sil"):
        for state in models.logical[name].states:
            duration = 8 if name == "sil" else rng.geometric(1 - SELF_LOOP_PROBABILITY)
            indices = rng.integers(0, COMPONENT_COUNT, duration)
            means += [state.streams[0].components[index].mean.values for index in indices]
    noise = rng.normal(0, NOISE_DEVIATION, (len(means), DIMENSION))
    for index in range(1, len(noise)):
        noise[index] *= np.sqrt(1 - NOISE_CORRELATION**2)
        noise[index] += NOISE_CORRELATION * noise[index - 1]
    return (means + noise + rng.normal(0, 1, noise.shape)).astype(np.float32)


def write_inputs(cmudict_path: Path) -> None:
    """Write HDecode's input files and a model directory into the working directory."""
    rng = np.random.default_rng(0)
    dictionary = select_words(cmudict_path, rng)
    boundaries = {word: [Pronunciation(("sil",), "")] for word in ("<s>", "</s>")}
    write_dictionary("dict", dictionary | boundaries)
    sentences = generate_sentences(
        list(dictionary), TRAINING_SENTENCE_COUNT + TEST_SENTENCE_COUNT, rng
    )
    write_arpa("lm.arpa", estimate_kneser_ney(sentences[TEST_SENTENCE_COUNT:], dictionary))
    phones = sorted({p for entries in dictionary.values() for e in entries for p in e.phones})
    models = create_models(phones, rng)
    write_models("hmmdefs", models, binary=True)
    write_hmm_list("hmmlist", {name: hmm.name for name, hmm in models.logical.items()})
    Path("data").mkdir(exist_ok=True)
    entries = []
    for index, words in enumerate(sentences[:TEST_SENTENCE_COUNT]):
        spoken = [phone for word in words for phone in dictionary[word][0].phones]
        frames = generate_frames(spoken, models, rng)
        write_parameters(f"data/{index}.htk", Parameters(frames, 100_000, Kind("USER")))
        entries.append(Entry(f"*/{index}.lab", [list(map(Label, words))]))
    write_mlf("words.mlf", entries)
    write_file("cross.conf", "FORCECXTEXP = T\nALLOWXWRDEXP = T\n")
    model = Recogniser.from_htk(
        "hmmdefs", dictionary="dict", hmm_list="hmmlist", config_files=["cross.conf"]
    ).model
    graph = read_arpa_graph(Path("lm.arpa"), model.get_vocabulary())
    Recogniser(replace(model, graph=graph)).save("model")
    write_lines("all.scp", [f"data/{index}.htk" for index in range(TEST_SENTENCE_COUNT)])


def measure_process(*command: object) -> Measurement:
    """Run `command` on one core, with its output in the file `log`."""
    environment = os.environ | {"HTKAV_JOBS": "1"}
    with Path("log").open("w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 3):  # 3 is that of htkav after an utterance without words.
        sys.exit(f"exit status {process.returncode}: {command}\n{Path('log').read_text()}")
    return Measurement(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def measure_wer() -> float:
    """Return the word error of `rec.mlf`, in percent."""
    command = [sys.executable, "-m", "htkav.tools", "HResults", "-I", "words.mlf", "/dev/null"]
    report = subprocess.run([*command, "rec.mlf"], capture_output=True, text=True, check=True)
    counts = parse_report(report.stdout).total
    return counts.to_percent(counts.errors)


def main() -> None:
    """Print the table in docs/performance.md."""
    htk_bin, cmudict_path, workspace = (Path(argument).absolute() for argument in sys.argv[1:4])
    workspace.mkdir(exist_ok=True)
    os.chdir(workspace)
    if not Path("all.scp").exists():
        if not (pid := os.fork()):  # A child inherits its parent's peak memory, so keep that low.
            write_inputs(cmudict_path)
            os._exit(0)
        os.waitpid(pid, 0)
    duration = sum(len(read_parameters(path).values) for path in read_script("all.scp")) / 100
    first = read_parameters("data/0.htk")
    write_parameters("short.htk", first._replace(values=first.values[:30]))
    write_lines("short.scp", ["short.htk"])
    with Path("lm.arpa").open() as file:
        print(f"{duration:.0f} s of speech;", ", ".join(file.read(99).split("\n")[1:4]))
    print(
        "| Decoder | Beam | Word error | Start (s) | Search (s) | Real-time factor | Memory (MB) |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|")

    def print_row(name: str, beam: object, start: Measurement, total: Measurement) -> None:
        search = total.seconds - start.seconds
        times = f"{start.seconds:.1f} | {search:.1f} | {search / duration:.3f}"
        print(f"| {name} | {beam} | {measure_wer():.1f}% | {times} | {total.megabytes:.0f} |")
        sys.stdout.flush()

    decode = [sys.executable, "-m", "htkav", "decode", "model", "-o", "rec.mlf"]
    start = measure_process(*decode, "short.scp")
    print_row("htkav decode", "default", start, measure_process(*decode, "all.scp"))
    builtin = [sys.executable, "-m", "htkav.tools", "HDecode"]
    options = ["-H", "hmmdefs", "-w", "lm.arpa", "-s", "12.0", "-p", "-10.0", "-i", "rec.mlf"]
    options += ["-l", "*"]
    for name, program in (("HDecode, htkav's", builtin), ("HDecode, HTK's", [htk_bin / "HDecode"])):
        for beam in BEAMS:
            pruning = ["-t", f"{beam:.1f}", f"{0.6 * beam:.1f}", "-v", f"{0.6 * beam:.1f}"]
            command = [*program, *options, *pruning, "dict", "hmmlist"]
            if beam == BEAMS[0]:
                start = measure_process(*command, "short.htk")
            print_row(
                name, beam, start, measure_process(*command[:-2], "-S", "all.scp", *command[-2:])
            )


if __name__ == "__main__":
    main()
