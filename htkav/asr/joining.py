"""A two-stream model from an audio model and a visual one that were trained apart."""

from dataclasses import replace

from htkav.asr.model import RecognitionModel
from htkav.engine.templates import Templates
from htkav.errors import HtkavError
from htkav.formats.kinds import Kind
from htkav.formats.models import Mixture, ModelSet, State
from htkav.frontend.pipeline import FeaturePipeline
from htkav.fusion.multistream import JOIN_FUNCTIONS
from htkav.fusion.weights import CLEAN_AUDIO_WEIGHT
from htkav.hmm.editing.tying import set_models
from htkav.steps.composition import render_model_set
from htkav.utils.choices import JoinLevel, Modality
from htkav.utils.files import encode_text


def _join_pipelines(audio: FeaturePipeline, visual: FeaturePipeline) -> FeaturePipeline:
    front_end = None
    if audio.front_end and visual.front_end:
        front_end = audio.front_end.combine_with_visual(visual.front_end)
    streams = {**audio.streams, **visual.streams}
    return FeaturePipeline(
        front_end,
        visual.projection,
        streams,
        audio.conversion,
        audio_projection=audio.audio_projection,
    )


def _join_model_sets(
    audio: ModelSet, visual: ModelSet, level: JoinLevel, weight: float, templates: Templates
) -> bytes:
    """Return the model file of the pairs. States of the same two densities stay tied."""
    hmms = {
        name: JOIN_FUNCTIONS[level](hmm, visual.logical[name], weight)
        for name, hmm in audio.logical.items()
    }
    states: dict[tuple[Mixture, ...], State] = {}
    for hmm in hmms.values():
        hmm.states = [states.setdefault(tuple(state.streams), state) for state in hmm.states]
        hmm.transitions.values[:-1] /= hmm.transitions.values[:-1].sum(axis=1, keepdims=True)
    set_models(joined := ModelSet(), hmms)
    densities = [{state: state.streams[index] for state in states.values()} for index in (0, 1)]
    text = render_model_set(templates, joined, densities, Kind("USER"), [weight, 1 - weight])
    return encode_text(text)


def join_models(
    audio: RecognitionModel,
    visual: RecognitionModel,
    level: JoinLevel,
    audio_weight: float | None,
    templates: Templates,
) -> RecognitionModel:
    """Join each pair of HMMs. HTK's rows of transitions must sum to 1, so they are scaled to that.

    The model decodes with `audio_weight` or, if that is None, with the automatic weight.
    """
    for model, modality in ((audio, Modality.AUDIO), (visual, Modality.VISUAL)):
        if model.pipeline.modalities != (modality,) or model.transforms:
            raise HtkavError(f"{model.origin}: must have only the {modality} stream, and no CMLLR")
    if (audio.hmm_list, audio.pipeline.period) != (visual.hmm_list, visual.pipeline.period):
        raise HtkavError(
            f"{visual.origin}: has other models, or another frame rate, than {audio.origin}"
        )
    weight = CLEAN_AUDIO_WEIGHT if audio_weight is None else audio_weight
    if not 0 <= weight <= 1:
        raise HtkavError(f"audio_weight={weight} must be from 0 to 1")

    def join_sets(*, adaptive: bool) -> bytes:
        audio_set, visual_set = (m.parse_model_set(adaptive=adaptive) for m in (audio, visual))
        return _join_model_sets(audio_set, visual_set, level, weight, templates)

    is_adaptive = audio.adaptive_definitions and visual.adaptive_definitions
    return replace(
        audio,
        hmm_definitions=join_sets(adaptive=False),
        adaptive_definitions=join_sets(adaptive=True) if is_adaptive else b"",
        pipeline=_join_pipelines(audio.pipeline, visual.pipeline),
        dispersions=audio.dispersions | visual.dispersions,
        audio_weight=audio_weight,
        failures={},
        directory=None,
    )
