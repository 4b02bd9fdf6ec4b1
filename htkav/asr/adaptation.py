"""Adapting a model to a speaker, through the engine's HHEd and HERest."""

import logging
from dataclasses import replace
from pathlib import Path

from htkav.asr.decoding.align import ForcedAlignment
from htkav.asr.decoding.decode import Decoder, DecodingConfig
from htkav.asr.model import (
    SPEAKER_MASK,
    SPEAKER_NAME,
    TRANSFORMS_NAME,
    RecognitionModel,
    read_transforms,
)
from htkav.asr.new_words import save_new_words
from htkav.corpus.failures import Failures
from htkav.corpus.labelled import LabelledUtterance, read_labelled_utterances
from htkav.corpus.lexicon import PAUSES
from htkav.engine.runtime import Runtime
from htkav.engine.templates import Templates
from htkav.engine.workspace import Workspace
from htkav.errors import HtkavError
from htkav.formats.kinds import Kind
from htkav.formats.labels import Label
from htkav.formats.model_reader import read_models
from htkav.formats.model_writer import write_models
from htkav.formats.models import ModelSet, State
from htkav.formats.occupancies import Occupancy, write_occupancies
from htkav.formats.parameters import write_parameters
from htkav.formats.transforms import BaseClasses, Transform
from htkav.frontend.feature_set import FeatureSet
from htkav.hmm.adaptation.transforms import apply_transforms, get_base_classes
from htkav.hmm.editing.tying import copy_part, set_models
from htkav.hmm.packed import PackedModels
from htkav.steps.alignment import get_model_sequence
from htkav.steps.trainer import write_data_lists
from htkav.utils.choices import AdaptationMethod
from htkav.utils.files import write_lines
from htkav.utils.indexes import WORKSPACE_NAME
from htkav.utils.output_guard import OutputGuard

_logger = logging.getLogger(__name__)

HYPOTHESES_NAME = "recognised.mlf"
_REGRESSION_CLASS_COUNT = 32
_MIN_FRAMES_PER_VALUE = 20  # A row of a matrix gets as many values as the frames can determine.


def check_adaptable(model: RecognitionModel, method: AdaptationMethod) -> None:
    """Raise `HtkavError` unless `method` can adapt `model`."""
    if model.transforms:
        raise HtkavError(f"{model.origin}: already has a CMLLR transform; adapt the original model")
    if method is AdaptationMethod.CMLLR and model.has_two_streams:
        reason = "requires a single-stream model, but this model has 2 streams"
        raise HtkavError(f'{model.origin}: method="cmllr" {reason}')


def _select_first_stream(models: ModelSet) -> ModelSet:
    """Return a set of one stream that shares its Gaussians with the first stream of `models`."""
    selected = ModelSet(models.kind, models.widths[:1])
    states = {state: State(state.streams[:1]) for state in models.get_states()}
    for index, state in enumerate(states.values()):
        selected.define_macro("s", f"s{index}", state)
    hmms = {
        hmm.name: replace(
            hmm, states=[states[s] for s in hmm.states], transitions=copy_part(hmm.transitions)
        )
        for hmm in models.get_hmms()
    }
    set_models(selected, hmms)
    return selected


def _get_block_sizes(kind: Kind, dimension: int, frame_count: int) -> list[int]:
    """Keep statics and deltas apart or, with little data, every dimension."""
    size = dimension // kind.block_count if dimension % kind.block_count == 0 else dimension
    if frame_count < _MIN_FRAMES_PER_VALUE * size:
        return [1] * dimension
    return [size] * (dimension // size)


def _transform_means(workspace: Workspace, models: ModelSet) -> None:
    """Apply the speaker's MLLR transform to the means of `models`."""
    paths = (workspace / f"{TRANSFORMS_NAME}/{name}" for name in (SPEAKER_NAME, "classes.base"))
    transform, base_classes = read_models(*paths).adaptation.values()
    assert isinstance(transform, Transform)
    assert isinstance(base_classes, BaseClasses)
    packed = PackedModels(models)
    adapted = apply_transforms(packed, [(transform, get_base_classes(packed, base_classes))])
    for gaussian, mean in zip(packed.gaussians, adapted.means, strict=True):
        gaussian.mean.values = mean.astype(float)


def _estimate_transform(workspace: Workspace, models: ModelSet, options: list[str]) -> None:
    uniform = {hmm.name: Occupancy(1, [1.0] * len(hmm.states)) for hmm in models.get_hmms()}
    write_occupancies(workspace / "statistics", uniform)
    workspace.write("classes.hed", f"LS statistics\nRC {_REGRESSION_CLASS_COUNT} classes\n")
    directory = workspace.create_directory(TRANSFORMS_NAME)
    workspace.run("HHEd", "-B", "-H", "original", "-M", directory, "classes.hed", "physical")
    (workspace / f"{directory}/original").unlink(missing_ok=True)  # Real HHEd saves no models here.
    transform_options = "-J", directory, "-K", directory, "-h", SPEAKER_MASK
    workspace.run("HERest", *options, "-H", "original", *transform_options, "-u", "a", "physical")


def _apply_map(workspace: Workspace, models: ModelSet, options: list[str]) -> None:
    write_models(workspace / "prior", models, binary=True)
    directory = workspace.create_directory("map")
    workspace.run("HERest", *options, "-H", "prior", "-M", directory, "-u", "pm", "physical")
    updated = read_models(workspace / f"{directory}/prior").gaussians()
    for (_, gaussian), (_, updated_gaussian) in zip(models.gaussians(), updated, strict=True):
        gaussian.mean.values = updated_gaussian.mean.values


def _adapt_model_set(
    workspace: Workspace, forced: ForcedAlignment, method: AdaptationMethod, templates: Templates
) -> ModelSet:
    model = forced.decoding.model
    all_streams = model.parse_model_set()
    models = _select_first_stream(all_streams)
    dimension = models.widths[0]
    directory = workspace.create_directory(SPEAKER_NAME)
    transcripts = {}
    for index, segments in forced.alignments.items():
        data = forced.decoding.read_data(index)
        file = f"{directory}/{index}.htk"
        write_parameters(workspace / file, data._replace(values=data.values[:, :dimension]))
        transcripts[file] = get_model_sequence(segments, model.units)
    write_lines(workspace / "physical", list(dict.fromkeys(model.hmm_list.values())))
    write_models(workspace / "original", models, binary=True)
    frame_count = sum(forced.decoding.frame_counts[index] for index in forced.alignments)
    stream_kind = Kind.parse(next(iter(model.pipeline.streams.values())).kind)
    if model.pipeline.get_projection(model.pipeline.modalities[0]):
        stream_kind = Kind("USER")
    config_text = templates.render(
        "adapt.conf",
        kind="CMLLR" if method is AdaptationMethod.CMLLR else "MLLRMEAN",
        blocks=_get_block_sizes(stream_kind, dimension, frame_count),
        frames=frame_count,
    )
    workspace.write("adapt.conf", config_text)
    options = ["-C", "adapt.conf", *write_data_lists(workspace, "data", transcripts)]
    if method is not AdaptationMethod.MAP:
        _estimate_transform(workspace, models, options)
    if method in (AdaptationMethod.MLLR, AdaptationMethod.MLLR_MAP):
        _transform_means(workspace, models)
    if method in (AdaptationMethod.MAP, AdaptationMethod.MLLR_MAP):
        _apply_map(workspace, models, options)
    return all_streams


def adapt_model(
    model: RecognitionModel,
    source: FeatureSet,
    method: AdaptationMethod,
    scratch: Path,
    staging: Path,
    runtime: Runtime,
) -> RecognitionModel:
    """Return the model for the speaker of `source`. Of two streams, the audio one is adapted.

    Without transcripts, the model's own hypotheses serve. The commands and those hypotheses are
    written below `staging`, and other intermediate files below `scratch`.
    """
    failures = Failures()
    corpus = source.corpus
    if corpus.has_transcripts:
        labelled = read_labelled_utterances(corpus)
    else:
        result = Decoder(model, source, DecodingConfig()).decode(scratch, runtime)
        result.write_mlf(staging / HYPOTHESES_NAME)
        failures.update(result.failures)
        labelled = [
            LabelledUtterance(u, [Label(w.text) for w in result[u.id] if w.text not in PAUSES], [])
            for u in corpus
            if result[u.id]
        ]
    model = replace(model, adaptive_definitions=b"")  # The result is for one speaker.
    forced = labelled and ForcedAlignment(model, source, labelled, None, scratch, runtime, failures)
    if not forced or not forced.alignments:
        raise HtkavError(f"no utterance fits its words; for example, {corpus[0].id}")
    save_new_words(None, forced.new_words, OutputGuard())
    _logger.info("Adapting by %s", method)
    workspace = runtime.create_workspace(staging / WORKSPACE_NAME)
    write_models(
        workspace / "hmmdefs", _adapt_model_set(workspace, forced, method, runtime.templates)
    )
    return replace(
        model,
        hmm_definitions=(workspace / "hmmdefs").read_bytes(),
        transforms=read_transforms(workspace.directory) if method is AdaptationMethod.CMLLR else {},
        failures=failures,
        directory=None,
    )
