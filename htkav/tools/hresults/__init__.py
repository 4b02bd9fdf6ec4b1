"""HResults: scoring hypotheses against reference transcriptions."""

from collections import Counter, defaultdict
from itertools import islice
from operator import itemgetter

from htkav.errors import HtkavError
from htkav.formats.labels import Label, get_level
from htkav.formats.names import get_base_phone
from htkav.formats.results import Pair
from htkav.formats.script import read_word_list
from htkav.scoring.alignment import compute_edits, count_edits, pair_labels
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.label_files import LabelReader
from htkav.tools.common.paths import extract_speaker, get_base_name
from htkav.tools.common.usage import Usage
from htkav.tools.hresults.layout import (
    HtkLayout,
    NistLayout,
    format_alignment,
    format_confusion_matrix,
)

USAGE = Usage(
    "HResults labelList recFiles...",
    3300,
    """
    -a s        Print s instead of SENT
    -b s        Print s instead of WORD
    -c          Ignore case
    -d i        Score the best of the first i alternatives
    -e s s      Map the second label to the first; ??? ignores it
    -f          Print the counts of each file
    -h          Print the report in NIST's format
    -k s        Print the counts of each speaker, extracted with the mask s
    -m i        Score only the first i files
    -n          Use NIST's alignment costs
    -p          Print the confusion matrix
    -s          Strip the contexts from labels
    -t          Print the alignment of each file that has errors
    -z s        The null label, which is ignored (???)
    """,
    standard_flags="GILX",
    unsupported="""
    -g s        other label formats
    -u f        word spotting
    -w          word spotting
    """,
)

_get_label_name = itemgetter(0)


class _LabelNormaliser(dict[str, str]):
    """A cache from label names to scored names. An ignored label maps to the empty string."""

    def __init__(self, invocation: ToolInvocation) -> None:
        config = invocation.config
        self._equivalences = invocation.get_occurrences("e")[::-1]
        self._null_label = invocation.get_string("z", "???")
        self._strip_contexts = invocation.has_option("s") or config.get_boolean("STRIPCONTEXT")
        self._ignore_case = invocation.has_option("c") or config.get_boolean("IGNORECASE")

    def __missing__(self, label_name: str) -> str:
        name = get_base_phone(label_name) if self._strip_contexts else label_name
        for replacement, original in self._equivalences:
            if name == original:
                name = replacement
        self[label_name] = "" if name == self._null_label else self.normalise_case(name)
        return self[label_name]

    def normalise_case(self, name: str) -> str:
        return name.upper() if self._ignore_case else name

    def normalise_labels(self, labels: list[Label], level_number: int) -> list[str]:
        if level_number > 1:
            labels = get_level(labels, level_number - 1)
        return list(filter(None, map(self.__getitem__, map(_get_label_name, labels))))


def run_command(invocation: ToolInvocation) -> None:
    """Align each hypothesis with its reference, and print the report."""
    config = invocation.config
    label_list_path, *hypothesis_paths = invocation.arguments
    reader = LabelReader(invocation)
    normaliser = _LabelNormaliser(invocation)
    speaker_mask = invocation.get_string("k", config.get_string("SPEAKERMASK"))
    use_nist_costs = config.get_boolean("NISTSCORE") or invocation.has_option("n")
    max_alternative_count = max(invocation.get_integer("d", 1), 1)
    max_file_count = invocation.get_integer("m") or None
    reference_level = config.get_integer("REFLEVEL")
    hypothesis_level = config.get_integer("TESTLEVEL")
    layout_class = NistLayout if invocation.has_option("h") else HtkLayout
    layout = layout_class(invocation, by_speaker=bool(speaker_mask))
    show_files, show_alignments, show_confusions = map(invocation.has_option, "ftp")

    lines = layout.format_file_header() if show_files else []
    edits_by_speaker = defaultdict[str, list[str]](list)
    confusions = Counter[Pair]()
    transcriptions = islice(reader.read_transcriptions(hypothesis_paths), max_file_count)
    for pattern, alternatives in transcriptions:
        path = pattern.removeprefix("*/")
        reference = normaliser.normalise_labels(reader.find_transcription(path)[0], reference_level)
        hypothesis = normaliser.normalise_labels(alternatives[0], hypothesis_level)
        edits = compute_edits(reference, hypothesis, nist=use_nist_costs)
        for labels in alternatives[1:max_alternative_count]:
            candidate = normaliser.normalise_labels(labels, hypothesis_level)
            candidate_edits = compute_edits(reference, candidate, nist=use_nist_costs)
            if count_edits([candidate_edits]).errors < count_edits([edits]).errors:
                hypothesis = candidate
                edits = candidate_edits
        speaker = extract_speaker(speaker_mask, path, 3390) if speaker_mask else ""
        edits_by_speaker[speaker].append(edits)
        if show_confusions:
            confusions.update(pair_labels(reference, hypothesis, edits))
        if show_files:
            lines.append(layout.format_file_row(get_base_name(path), count_edits([edits])))
        if show_alignments and edits.strip("H"):
            lines.append(f"Aligned transcription: {reader.get_label_path(path)} vs {path}")
            lines += format_alignment(pair_labels(reference, hypothesis, edits))
    total = count_edits([edits for group in edits_by_speaker.values() for edits in group])
    if total.sentences == max_file_count:
        lines.append(f"\n** HResults terminated after {total.sentences} files **\n")
    if not total.sentences:
        raise HtkavError(f"{hypothesis_paths[0]}: contains no transcriptions", 3330)

    if not show_files:
        lines += layout.format_header()
    speaker_counts = {
        speaker: count_edits(edits_by_speaker[speaker])
        for speaker in sorted(edits_by_speaker)
        if speaker
    }
    lines += layout.format_totals(total, speaker_counts)
    if show_confusions:
        label_list = read_word_list(label_list_path, 3310)
        names = list(dict.fromkeys(map(normaliser.normalise_case, label_list)))
        if unknown := {name for pair in confusions for name in pair if name} - set(names):
            raise HtkavError(f'{label_list_path}: "{min(unknown)}" is not listed', 3331)
        lines.append(layout.format_separator("Confusion Matrix"))
        lines += format_confusion_matrix(names, confusions, total.words)
    invocation.write_stdout("\n".join([*lines, *layout.format_footer()]))
