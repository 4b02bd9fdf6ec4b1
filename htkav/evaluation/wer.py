"""Scoring hypotheses against references, through the engine's HResults."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

lazy import numpy as np

from htkav.corpus.dictionaries import read_pronunciations
from htkav.corpus.failures import Failures
from htkav.corpus.lexicon import PAUSES
from htkav.corpus.matching import Matcher, UtterancePaths
from htkav.corpus.normalisation import TextNormaliser
from htkav.corpus.speakers import find_speakers
from htkav.corpus.transcripts import Transcript, read_transcripts
from htkav.corpus.vocabulary import Vocabulary
from htkav.engine.runtime import Runtime
from htkav.errors import HtkavError, format_list, refuse_options
from htkav.formats.labels import Entry, Label, write_mlf
from htkav.formats.results import Counts, Pair, parse_report
from htkav.language.visemes import get_viseme
from htkav.utils.choices import VisemeSet
from htkav.utils.files import PathLike
from htkav.utils.text import normalise_text
lazy from htkav.corpus.corpus import Corpus

_FILLER = "nothing"  # Real HResults drops an empty transcription, but not one of ignored labels.
_BOOTSTRAP_COUNT = 1000

_WordPair = tuple[list[str], list[str]]  # A reference and a hypothesis.
# A label source, or each utterance's words, or its text, by its ID.
type Transcripts = PathLike | Mapping[str, Iterable[object] | str]


def compute_bootstrap_interval(counts: Sequence[tuple[int, int]]) -> list[float]:
    """Return the 95% interval of a rate in per cent, from each utterance's errors and words."""
    rows = np.array(counts)
    generator = np.random.default_rng(0)
    sums = np.array(
        [generator.choice(rows, len(rows)).sum(axis=0) for _ in range(_BOOTSTRAP_COUNT)]
    )
    return np.percentile(100 * sums[:, 0] / sums[:, 1].clip(1), (2.5, 97.5)).round(2).tolist()


@dataclass(frozen=True)
class WordErrors:
    """The result of scoring.

    Attributes:
        total: The counts of all utterances.
        utterances: Those of each, by its ID.
        references: The labels that each is compared with.
        alignments: The aligned word pairs of each utterance that has errors.
        empty_ids: The utterances for which nothing was recognised.
        unscored_reference_count: The references that have no hypothesis.
        paths: The files of the utterances, where those are known.
        failures: Why each utterance that has an unknown word is not scored.
    """

    total: Counts
    utterances: dict[str, Counts]
    references: dict[str, list[str]]
    alignments: dict[str, list[Pair]]
    empty_ids: list[str]
    unscored_reference_count: int
    paths: UtterancePaths
    failures: dict[str, str]

    @property
    def wer(self) -> float:
        """The word error rate, in per cent."""
        return self.total.to_percent(self.total.errors)

    def group_by_speaker(self, speakers: Mapping[str, str] | PathLike) -> dict[str, Counts]:
        """Return each speaker's counts, by a speaker for each ID or a rule of `--speakers`."""
        if not isinstance(speakers, Mapping):
            speakers = find_speakers(os.fspath(speakers), self.paths)
        groups: dict[str, Counts] = {}
        for utterance_id, counts in self.utterances.items():
            speaker = speakers[utterance_id]
            groups[speaker] = groups.get(speaker, Counts()).add_counts(counts)
        return dict(sorted(groups.items()))

    def compute_interval(self) -> list[float]:
        """Return the word error rates between which 95% of resamplings of the utterances lie."""
        return compute_bootstrap_interval([(c.errors, c.words) for c in self.utterances.values()])

    def get_alignment(self, utterance_id: str) -> list[Pair]:
        """Return the aligned word pairs of any utterance."""
        if not self.utterances[utterance_id].errors:
            return [(word, word) for word in self.references[utterance_id]]
        if utterance_id not in self.alignments:
            raise HtkavError("the aligned words are needed, so keep_alignments must be True")
        return self.alignments[utterance_id]

    def count_pairs(self) -> Counter[Pair]:
        """Return the whole confusion matrix: the count of each aligned pair, hits included."""
        return Counter(pair for name in self.utterances for pair in self.get_alignment(name))

    def count_confusions(self) -> list[tuple[Pair, int]]:
        """Return each kind of error with its count, the most frequent first."""
        pairs = (pair for pairs in self.alignments.values() for pair in pairs if pair[0] != pair[1])
        return Counter(pairs).most_common()


def _run_hresults(
    pairs: Sequence[_WordPair], runtime: Runtime, *, keep_alignments: bool
) -> tuple[list[Counts], dict[int, list[Pair]]]:
    """Run HResults on numbered files and words, so that no name can confuse it."""
    codes: dict[str, str] = {}
    with runtime.open_scratch() as scratch:
        workspace = runtime.create_workspace(scratch / "score")
        for side, extension in enumerate(("lab", "rec")):
            sentences = (
                [codes.setdefault(w, f"w{len(codes)}") for w in pair[side]] for pair in pairs
            )
            entries = [
                Entry(f"*/{index}.{extension}", [list(map(Label, words or [_FILLER]))])
                for index, words in enumerate(sentences)
            ]
            write_mlf(workspace / f"{extension}.mlf", entries)
        workspace.write("list", _FILLER + "\n")
        options = ["-f", "-t"] if keep_alignments else ["-f"]
        output = workspace.run(
            "HResults", *options, "-e", "???", _FILLER, "-I", "lab.mlf", "list", "rec.mlf"
        )
    report = parse_report(output)
    words: dict[str | None, str] = {code: word for word, code in codes.items()}
    alignments = {
        int(Path(name).stem): [
            (words.get(first), words.get(second)) for first, second in coded_pairs
        ]
        for name, coded_pairs in report.alignments
    }
    return [counts for _, counts in report.files], alignments


def _load_transcripts(source: Transcripts) -> list[Transcript]:
    if not isinstance(source, Mapping):
        return read_transcripts(Path(source))
    sentences = (
        (name, words.split() if isinstance(words, str) else words) for name, words in source.items()
    )
    return [
        Transcript(name, name, [Label(normalise_text(str(w))) for w in words])
        for name, words in sentences
    ]


def _add_listed(hypotheses: list[Transcript], listed: UtterancePaths) -> dict[str, Sequence[Path]]:
    """Append an empty hypothesis for each listed utterance that has none. Return their paths."""
    paths: dict[str, Sequence[Path]] = {transcript.id: () for transcript in hypotheses}
    matcher = Matcher(hypotheses, listed)
    for utterance_id, listed_paths in listed.items():
        if not (hypothesis := matcher.find(utterance_id)) or paths[hypothesis.id]:
            hypotheses.append(hypothesis := Transcript(utterance_id, utterance_id, []))
        paths[hypothesis.id] = listed_paths
    return paths


def _match_references(
    reference: Corpus | Transcripts, paths: UtterancePaths
) -> tuple[list[Transcript], int]:
    """Return the reference of each utterance of `paths`, and the number of unused references."""
    hint = ""
    if isinstance(reference, str | os.PathLike | Mapping):
        references = _load_transcripts(reference)
        matcher = Matcher(references, paths)
        matches = {name: matcher.find(name) for name in paths}
        reference_count = len(references)
        hint = next((matcher.describe_mismatch(name) for name in paths if not matches[name]), "")
    else:
        by_id = {utterance.id: utterance.transcript for utterance in reference}
        matches = {name: by_id.get(name) for name in paths}
        reference_count = len(by_id)
    if unmatched := [name for name, match in matches.items() if not match]:
        origin = reference if isinstance(reference, str | os.PathLike) else "the reference"
        raise HtkavError(f"{origin}: has no labels for {format_list(unmatched)}{hint}")
    matched = list(filter(None, matches.values()))
    return matched, reference_count - len({match.origin for match in matched})


class _Normaliser:
    """Turns a transcript into the units that are compared."""

    def __init__(
        self,
        ignored: Collection[str],
        ignore_case: bool,
        dictionary: PathLike | None,
        visemes: VisemeSet | None,
        *,
        normalise: bool,
        characters: bool,
    ) -> None:
        self._characters = characters
        self._ignore_case = ignore_case
        self._visemes = visemes
        self._ignored = {self._fold_case(normalise_text(word)) for word in (*PAUSES, *ignored)}
        self._spellings = None
        self.vocabulary = None
        if dictionary:
            spellings = read_pronunciations(Path(dictionary))
            self._spellings = {
                self._fold_case(word): e for word, e in spellings.items()
            } | spellings
            self.vocabulary = Vocabulary(self._spellings, str(dictionary))
        self._text_normaliser = TextNormaliser(self._spellings or ()) if normalise else None

    def _fold_case(self, word: str) -> str:
        return word.casefold() if self._ignore_case else word

    def read_words(self, transcript: Transcript) -> list[str]:
        words = [label.name for label in transcript.read_labels()]
        if self._text_normaliser:
            tokens = [word for word in words if self._fold_case(word) not in self._ignored]
            words = list(chain.from_iterable(self._text_normaliser.normalise_tokens(tokens)))
        return [word for word in map(self._fold_case, words) if word not in self._ignored]

    def convert_words(self, words: list[str]) -> list[str]:
        if self._spellings is not None:
            words = [
                phone for w in words for entry in self._spellings[w][:1] for phone in entry.phones
            ]
        if self._visemes:
            words = [get_viseme(word, self._visemes) for word in words]
        words = list(map(self._fold_case, words))
        return list("".join(words)) if self._characters else words


def _check_case(pairs: Sequence[_WordPair]) -> None:
    reference_words, hypothesis_words = (
        {w for pair in pairs for w in pair[side]} for side in (0, 1)
    )
    is_common_if_folded = set(map(str.casefold, reference_words)) & set(
        map(str.casefold, hypothesis_words)
    )
    if is_common_if_folded and not reference_words & hypothesis_words:
        raise HtkavError("the hypotheses differ in case from the references; give --ignore-case")


def compute_wer(
    reference: Corpus | Transcripts,
    hypothesis: Transcripts,
    *,
    listed: Corpus | None = None,
    ignore: Collection[str] = (),
    ignore_case: bool = False,
    normalise: bool = False,
    characters: bool = False,
    dictionary: PathLike | None = None,
    visemes: VisemeSet | str | None = None,
    keep_alignments: bool = True,
    runtime: Runtime | None = None,
) -> WordErrors:
    """Count the errors of every hypothesis, as HResults does.

    Args:
        reference: A corpus with transcripts, a label source, or words by utterance ID.
        hypothesis: A `DecodingResult`, a label source, or words by utterance ID.
        listed: Utterances that count as deletions if they have no hypothesis.
        ignore: Words to ignore, as well as pauses.
        ignore_case: Whether to compare in one case.
        normalise: Whether to turn both texts into spoken words first, as training does.
        characters: Whether to score the characters of the words, without blanks.
        dictionary: With this, each word is scored as the phones of its first pronunciation.
        visemes: With this, phones are scored as visemes.
        keep_alignments: Whether the result has the aligned words.
        runtime: Runs HResults.
    """
    if characters:
        refuse_options("characters are scored", dict=dictionary, visemes=visemes)
    viseme_set = VisemeSet.parse(visemes) if visemes else None
    normaliser = _Normaliser(
        ignore, ignore_case, dictionary, viseme_set, normalise=normalise, characters=characters
    )
    hypotheses = _load_transcripts(hypothesis)
    if repeated := [name for name, count in Counter(t.id for t in hypotheses).items() if count > 1]:
        raise HtkavError(f"{hypothesis}: has more than one entry for {format_list(repeated)}")
    paths = _add_listed(hypotheses, listed.get_paths() if listed else {})
    references, unscored_count = _match_references(reference, paths)
    failures = Failures()
    pairs: dict[str, _WordPair] = {}
    for transcripts in zip(references, hypotheses, strict=True):
        reference_words, hypothesis_words = map(normaliser.read_words, transcripts)
        vocabulary = normaliser.vocabulary
        if vocabulary and (
            reason := vocabulary.describe_unknown(reference_words + hypothesis_words)
        ):
            failures.add(transcripts[1].id, f"is not scored: {reason}")
        else:
            pairs[transcripts[1].id] = (
                normaliser.convert_words(reference_words),
                normaliser.convert_words(hypothesis_words),
            )
    if not pairs:
        raise HtkavError("there is no hypothesis whose words are all known")
    _check_case(list(pairs.values()))
    counts, alignments = _run_hresults(
        list(pairs.values()), runtime or Runtime(), keep_alignments=keep_alignments
    )
    ids = list(pairs)
    return WordErrors(
        Counts(*map(sum, zip(*counts, strict=True))),
        dict(zip(ids, counts, strict=True)),
        {name: reference_words for name, (reference_words, _) in pairs.items()},
        {ids[index]: aligned for index, aligned in alignments.items()},
        [name for name, (expected, actual) in pairs.items() if expected and not actual],
        unscored_count,
        paths,
        failures,
    )
