"""The within-word alignments on the arcs of HVite's lattices."""

from htkav.hmm.decoding.search import WordSpan
from htkav.tools.common.path_labels import LabelFormat


def format_alignment(
    span: WordSpan, label_format: LabelFormat, fields: str, period_seconds: float
) -> str:
    """Return the `d=` field: a word's models or states, with what the `fields` of -q select."""
    if "d" not in fields or not span.models:
        return ""
    label_format = label_format._replace(flags="")
    segments = []
    for model_index, model in enumerate(span.models):
        if label_format.show_models:
            segments.append((model.hmm.name, model.end - model.start, model.score))
        for start, end, levels in label_format.iterate_state_segments(span, model_index):
            name, score = levels[0]
            segments.append((name, end - start, score))
    entries = []
    for name, frame_count, score in segments:
        duration_field = f",{frame_count * period_seconds:.2f}" if "m" in fields else ""
        score_field = f",{score:.2f}" if "n" in fields else ""
        entries.append(name + duration_field + score_field)
    return f":{':'.join(entries)}:"
