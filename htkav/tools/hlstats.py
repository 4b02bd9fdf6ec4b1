"""HLStats: counts, durations and bigrams of labels."""

from collections import Counter, defaultdict

from htkav.formats.bigram import write_bigram, write_matrix
from htkav.formats.labels import Label
from htkav.formats.names import quote_name
from htkav.formats.script import read_hmm_list
from htkav.language.bigrams import BigramCounts
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.label_files import LabelReader
from htkav.tools.common.usage import Usage
from htkav.utils.files import encode_text, write_lines

USAGE = Usage(
    "HLStats hmmList labelFiles...",
    1300,
    """
    -b s        Write a bigram to the file s
    -c i        List the logical names that occur at most i times
    -d          List the duration statistics of each label
    -f f        Minimum probability in a matrix bigram
    -h i        Hash table size; ignored
    -l s        Write the labels that occur to the file s
    -o          Write an ARPA back-off bigram instead of a matrix
    -p i        List the physical names that occur at most i times
    -s s s      Start and end labels added to each sentence (!ENTER !EXIT)
    -t i        Keep the bigrams that occur more than i times (0)
    -u f        Minimum unigram count (1)
    """,
    standard_flags="GI",
)

_UNITS_PER_MILLISECOND = 10_000


def _print_durations(
    invocation: ToolInvocation, names: list[str], sentences: list[list[Label]]
) -> None:
    durations_by_name = defaultdict(list)
    for sentence in sentences:
        for label in sentence:
            duration = (label.end or 0) - (label.start or 0)
            durations_by_name[label.name].append(duration / _UNITS_PER_MILLISECOND)
    invocation.write_stdout("\nDuration Statistics:\n       Label   Count  AveDur  MinDur  MaxDur")
    for name in names:
        durations = durations_by_name[name]
        line = f"{name:>12} {len(durations):7}"
        if durations:
            mean = sum(durations) / len(durations)
            line += f"{mean:8.1f}{min(durations):8.1f}{max(durations):8.1f}"
        invocation.write_stdout(line)
    invocation.write_stdout("")


def _print_model_counts(
    invocation: ToolInvocation, physical_names: dict[str, str], logical_counts: Counter[str]
) -> None:
    physical_counts: Counter[str] = Counter()
    for logical, physical in physical_names.items():
        physical_counts[physical] += logical_counts[logical]

    def get_sort_key(logical: str) -> tuple[int, int, bytes]:
        physical_count = physical_counts[physical_names[logical]]
        return physical_count, logical_counts[logical], encode_text(logical)

    logical_names = sorted(physical_names, key=get_sort_key)
    if invocation.has_option("c"):
        invocation.write_stdout("\nLogical Model Counts:\n       Label   LCount   PCount")
        for name in logical_names:
            if logical_counts[name] <= invocation.get_integer("c"):
                physical_count = physical_counts[physical_names[name]]
                invocation.write_stdout(f"{name:>12} {logical_counts[name]:8} {physical_count:8}")
    if invocation.has_option("p"):
        invocation.write_stdout("\nPhysical Model Counts:\n       Label   PCount")
        for name in dict.fromkeys(physical_names[logical] for logical in logical_names):
            if physical_counts[name] <= invocation.get_integer("p"):
                invocation.write_stdout(f"{name:>12} {physical_counts[name]:8}")


def run_command(invocation: ToolInvocation) -> None:
    """Count the labels, and write the statistics that the options select."""
    hmm_list_path, *label_paths = invocation.arguments
    physical_names = read_hmm_list(hmm_list_path)
    transcriptions = LabelReader(invocation).read_transcriptions(label_paths)
    sentences = [transcription[0] for _, transcription in transcriptions]
    start_word, end_word = invocation.get_values("s") or ("!ENTER", "!EXIT")
    word_sequences = ([label.name for label in sentence] for sentence in sentences)
    counts = BigramCounts(word_sequences, physical_names, start_word, end_word)
    if invocation.has_option("d"):
        _print_durations(invocation, counts.words[1:-1], sentences)
    _print_model_counts(invocation, physical_names, counts.unigram_counts)
    if invocation.has_option("l"):
        lines = [quote_name(word) for word in counts.words if counts.unigram_counts[word]]
        write_lines(invocation.get_string("l"), lines)
    if not invocation.has_option("b"):
        return
    bigram_path = invocation.get_string("b")
    if invocation.has_option("o"):
        bigram = counts.estimate_back_off(
            threshold=invocation.get_integer("t"),
            discount=invocation.config.get_float("DISCOUNT", 0.5),
            min_count=invocation.get_float("u", 1),
        )
        write_bigram(bigram_path, bigram)
    else:
        write_matrix(bigram_path, counts.estimate_matrix(floor=invocation.get_float("f")))
