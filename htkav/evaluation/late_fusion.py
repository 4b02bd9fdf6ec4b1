"""Late fusion of score tables."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from htkav.corpus.lexicon import PAUSES
from htkav.corpus.matching import Matcher
from htkav.corpus.transcripts import list_label_files, read_transcripts
from htkav.engine.runtime import Runtime
from htkav.errors import HtkavError, format_list, refuse_options
from htkav.evaluation.score_stacks import ScoreStack, TableSource, stack_tables
from htkav.formats.labels import MLF, Entry, Label, write_mlf
from htkav.formats.models import FloatArray
from htkav.formats.score_tables import SCORE_TABLE, ScoreTable, write_scores
from htkav.fusion.rules import WEIGHTED_RULES, combine_scores, compute_score_dispersion
from htkav.fusion.search import scale_weights, search_weights
from htkav.scoring.alignment import compute_edits, count_edits
from htkav.utils.choices import DEFAULT_DISPERSION_THRESHOLD, FusionRule, coerce_choices
from htkav.utils.files import PathLike
from htkav.utils.output_guard import create_parent

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FusionConfig:
    """How score tables are combined.

    Attributes:
        rule: The combination rule.
        weights: One for each table. If empty, they are equal, or searched for with `labels`.
        held_out: The same classifiers' tables, in order, on other utterances.
        labels: With this label source, the weights that make the fewest errors are searched for.
        oracle: Whether that search uses the test tables themselves, and not `held_out`.
        by_dispersion: Whether a table counts less where its scores lie closer than on `held_out`.
        threshold: The dispersion at which the hybrid and smooth rules change.
    """

    rule: FusionRule = FusionRule.WEIGHTED_PRODUCT
    weights: Sequence[float] = ()
    held_out: Sequence[TableSource] = ()
    labels: PathLike | None = None
    oracle: bool = False
    by_dispersion: bool = False
    threshold: float | None = None

    def __post_init__(self) -> None:
        coerce_choices(self, rule=FusionRule)
        if self.rule not in (FusionRule.HYBRID, FusionRule.SMOOTH):
            refuse_options(f'the rule is "{self.rule}"', threshold=self.threshold)
        if self.labels:
            refuse_options("--labels searches for them", weights=self.weights or None)
        if self.rule not in WEIGHTED_RULES and (self.weights or self.labels or self.by_dispersion):
            raise HtkavError(f'weights apply to {", ".join(WEIGHTED_RULES)}, not to "{self.rule}"')
        if self.oracle and not self.labels:
            raise HtkavError("--oracle needs --labels")

    def combine(self, scores: FloatArray, weights: FloatArray) -> FloatArray:
        """Apply the rule to `scores` (table, utterance, class)."""
        threshold = self.threshold or DEFAULT_DISPERSION_THRESHOLD
        return combine_scores(self.rule, scores, weights, threshold=threshold)


class FusionResult(NamedTuple):
    """The log confidence in each class of each utterance, and the weights of the tables."""

    scores: ScoreTable
    weights: list[float]

    def get_winners(self) -> dict[str, str]:
        """Return the best class, such as a word or a sentence, of each utterance."""
        return {name: max(scores, key=scores.__getitem__) for name, scores in self.scores.items()}


def _count_class_errors(stack: ScoreStack, labels: Path) -> FloatArray:
    """Return the word errors (utterance, class) that choosing each class would make."""
    matcher = Matcher(read_transcripts(labels), dict.fromkeys(stack.ids, ()))
    transcripts = {name: matcher.find(name) for name in stack.ids}
    if missing := [name for name, transcript in transcripts.items() if not transcript]:
        raise HtkavError(f"{labels}: has no labels for {format_list(missing)}")
    errors = np.zeros(stack.scores.shape[1:])
    for row, transcript, texts in zip(
        errors, filter(None, transcripts.values()), stack.classes, strict=True
    ):
        reference = [x.name.casefold() for x in transcript.read_labels() if x.name not in PAUSES]
        row[: len(texts)] = [
            count_edits([compute_edits(reference, text.casefold().split())]).errors
            for text in texts
        ]
    return errors


def _select_weights(test: ScoreStack, held_out: ScoreStack, config: FusionConfig) -> FloatArray:
    table_count = len(test.scores)
    if not config.labels:
        weights = np.array(config.weights or [1.0] * table_count)
        if len(weights) != table_count or not (
            np.isfinite(weights).all() and weights.min() >= 0 < weights.sum()
        ):
            raise HtkavError(f"--weights needs {table_count} numbers, none below 0")
        return weights / weights.sum()
    if not config.oracle and (shared_ids := sorted(set(held_out.ids) & set(test.ids))):
        raise HtkavError(
            f"--held-out holds test utterances ({format_list(shared_ids)}); that is --oracle"
        )
    stack = test if config.oracle else held_out
    errors = _count_class_errors(stack, Path(config.labels))
    rows = np.arange(len(stack.ids))
    weights = search_weights(
        lambda candidate: errors[rows, config.combine(stack.scores, candidate).argmax(1)].sum(),
        table_count,
    )
    text = ", ".join(f"{weight:g}" for weight in weights)
    if config.oracle:
        _logger.warning("oracle weights: %s", text)
    else:
        _logger.info("weights: %s", text)
    return weights


def fuse_scores(
    tables: Sequence[TableSource],
    config: FusionConfig = FusionConfig(),
    *,
    output: PathLike | None = None,
    runtime: Runtime | None = None,
    **settings: Any,
) -> FusionResult:
    """Combine the scores of any number of classifiers.

    Args:
        tables: CSV files, or mean log likelihoods of a frame by utterance and class.
        config: The rule and the weights.
        output: An MLF of the winners to write or, if it is named .csv, a table of the scores.
        runtime: Says what `output` may replace.
        settings: Fields of `FusionConfig`, which take precedence over `config`.
    """
    config = replace(config, **settings)
    needs_held_out = config.by_dispersion or (config.labels and not config.oracle)
    if len(config.held_out) != (len(tables) if needs_held_out else 0):
        raise HtkavError(
            "--labels and --by-spread need one --held-out table for each table, and the reverse"
        )
    is_table_output = output and Path(output).suffix.lower() == ".csv"
    if output:
        paths = (
            Path(source) for source in (*tables, *config.held_out) if not isinstance(source, dict)
        )
        label_files = list_label_files(Path(config.labels) if config.labels else None)
        guard = (runtime or Runtime()).create_guard(paths, label_files)
        guard.check_file(Path(output), SCORE_TABLE if is_table_output else MLF)
    test = stack_tables(tables)
    held_out = stack_tables(config.held_out) if config.held_out else test
    weights = utterance_weights = _select_weights(test, held_out, config)
    if config.by_dispersion:
        expected = compute_score_dispersion(held_out.scores).mean(axis=1, keepdims=True)
        utterance_weights = scale_weights(
            weights, compute_score_dispersion(test.scores) / np.maximum(expected, 1e-12)
        )
    rows = zip(
        test.ids, test.classes, config.combine(test.scores, utterance_weights).tolist(), strict=True
    )
    result = FusionResult(
        {name: dict(zip(classes, row, strict=False)) for name, classes, row in rows},
        weights.tolist(),
    )
    if output and is_table_output:
        write_scores(create_parent(Path(output)), result.scores)
    elif output:
        winners = result.get_winners().items()
        write_mlf(
            create_parent(Path(output)),
            (Entry(f"*/{name}.rec", [list(map(Label, text.split()))]) for name, text in winners),
        )
    return result
