"""Converting a search path to a decoder's labels, according to -f, -m and -o."""

from collections.abc import Iterator
from typing import NamedTuple

from htkav.formats.labels import Label
from htkav.formats.names import get_base_phone
from htkav.hmm.decoding.search import SearchPath, WordSpan


class _Segment(NamedTuple):
    start_frame: int
    end_frame: int
    levels: list[tuple[str, float]]  # (name, score), from the lowest label level up.


def _compute_exit_score(span: WordSpan, model_index: int) -> float:
    """Return the score from the end of a model to the next emitting state or the word end."""
    score = 0.0
    for model in span.models[model_index + 1 :]:
        score += model.score - sum(state.score for state in model.states)
        if model.states:
            return score
    return score + span.word.weight


class LabelFormat(NamedTuple):
    """HVite's output options: -m, -f, the letters of -o, and the word penalty -p."""

    show_models: bool
    show_states: bool
    flags: str
    word_penalty: float

    def _normalise_score(self, score: float, start_frame: int, end_frame: int) -> float:
        if "N" not in self.flags:
            return score
        return score / (end_frame - start_frame) if end_frame > start_frame else 0.0

    def _format_name(self, name: str) -> str:
        return get_base_phone(name) if "X" in self.flags else name

    def iterate_state_segments(self, span: WordSpan, model_index: int) -> Iterator[_Segment]:
        """Yield one segment per state of `span.models[model_index]`, if `show_states` is set."""
        if not self.show_states:
            return
        model = span.models[model_index]
        model_name = self._format_name(model.hmm.name)
        model_score = self._normalise_score(model.score, model.start, model.end)
        for state_number, start, end, score in model.states:
            if not self.show_models and end == model.end:
                score += _compute_exit_score(span, model_index)
            name = f"s{state_number}" if self.show_models else f"{model_name}[{state_number}]"
            levels = [(name, self._normalise_score(score, start, end))]
            if self.show_models and start == model.start and "M" not in self.flags:
                levels.append((model_name, model_score))
            yield _Segment(start, end, levels)

    def _iterate_subword_segments(self, span: WordSpan) -> Iterator[_Segment]:
        for model_index, (hmm, start, end, score, _) in enumerate(span.models):
            if self.show_states:
                yield from self.iterate_state_segments(span, model_index)
            else:
                level = (self._format_name(hmm.name), self._normalise_score(score, start, end))
                yield _Segment(start, end, [level])

    def _create_segments(self, span: WordSpan) -> list[_Segment]:
        word = span.word
        if not (self.show_models or self.show_states):
            name = word.word if word.pronunciation.output is None else word.pronunciation.output
            if not name:
                return []
            score = self._normalise_score(span.score, span.start, span.end)
            return [_Segment(span.start, span.end, [(self._format_name(name), score)])]
        segments = list(self._iterate_subword_segments(span))
        if segments and "W" not in self.flags:
            word_score = span.language + self.word_penalty
            segments[0].levels.append((self._format_name(word.word), word_score))
        return segments

    def create_labels(self, path: SearchPath, period: float) -> list[Label]:
        """Return the labels of `path`. `period` is the frame period in units of 100 ns."""
        centre_offset = period / 2 if "C" in self.flags else 0.0
        labels = []
        for span in path.words:
            for start_frame, end_frame, levels in self._create_segments(span):
                if "S" in self.flags:
                    levels = [(name, 0.0) for name, _ in levels]
                (name, score), *upper_levels = levels
                if "T" in self.flags:
                    labels.append(Label(name, None, None, score, tuple(upper_levels)))
                else:
                    start_time = start_frame * period + centre_offset
                    end_time = end_frame * period - centre_offset
                    labels.append(Label(name, start_time, end_time, score, tuple(upper_levels)))
        return labels
