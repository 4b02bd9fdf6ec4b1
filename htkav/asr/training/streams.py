"""The second pass of training: each stream's densities on the alignment, in one model set."""

from collections.abc import Iterator, Sequence
from functools import partial

from pydantic import JsonValue

from htkav.asr.model import ADAPTIVE_MODELS_NAME, RecognitionModel
from htkav.asr.training.alignment_model import AlignmentModel
from htkav.asr.training.first_pass import TrainingRun, run_first_pass
from htkav.asr.training.fixed_alignment import train_state_densities
from htkav.asr.training.lm_weights import fit_lm_weights
from htkav.asr.training.speaker_adaptive import adapt_utterances
from htkav.asr.training.stream_weights import calibrate_stream_weights
from htkav.formats.kinds import Kind
from htkav.formats.models import ModelSet
from htkav.formats.parameters import Parameters
from htkav.frontend.pipeline import FeaturePipeline
from htkav.fusion.weights import CLEAN_AUDIO_WEIGHT
from htkav.steps.composition import Densities, render_model_set
from htkav.utils.choices import EngineName, Modality, StreamFusion
from htkav.utils.files import write_lines


def _iterate_stream(
    run: TrainingRun,
    pipeline: FeaturePipeline,
    modalities: Sequence[Modality],
    indices: Sequence[int],
) -> Iterator[tuple[int, Parameters]]:
    """Yield the training data of the stream of `modalities`: utterances, each with its copies."""
    stream_pipeline = pipeline.select(modalities)
    versions = {modality: run.get_versions(modality) for modality in modalities}
    for index, frames in run.iterate_streams(pipeline, indices):
        for version_index in range(max(map(len, versions.values()))):
            for modality, sources in versions.items():
                source = sources[version_index % len(sources)]
                is_read = source is run.feature_set and not version_index
                if not is_read and modality in (utterance := source.corpus[index]).features:
                    frames |= source.read_streams(utterance, pipeline.select([modality]))
            yield index, stream_pipeline.concatenate(frames)


def _train_stream(
    run: TrainingRun,
    aligned: AlignmentModel,
    pipeline: FeaturePipeline,
    modalities: Sequence[Modality],
    unadapted: Densities | None = None,
) -> Densities:
    """Train the densities of the stream that consists of `modalities`.

    Given its `unadapted` densities, train on features that are adapted to those, for each speaker.
    """
    read_utterances = partial(_iterate_stream, run, pipeline, modalities)
    if unadapted:
        mixtures = [unadapted[state] for state in aligned.state_indices]
        utterances = adapt_utterances(aligned, read_utterances, modalities, mixtures)
    else:
        utterances = read_utterances(list(aligned.alignments))
    copy_count = max(len(run.get_versions(modality)) for modality in modalities)
    trainer = run.create_trainer("-".join([*modalities, "adaptive" if unadapted else "following"]))
    return train_state_densities(trainer, aligned, utterances, run.config.mixture_count, copy_count)


def _get_densities(aligned: AlignmentModel, models: ModelSet) -> Densities:
    """Return the densities of `models`, which have the same states as `aligned`."""
    pairs = zip(aligned.state_indices, models.get_states(), strict=True)
    return {state: source.streams[0] for state, source in pairs}


def _compose_models(
    run: TrainingRun, aligned: AlignmentModel, densities: Sequence[Densities], kind: Kind, name: str
) -> bytes:
    """Write the model file `name` of the streams `densities`, and return its content."""
    weights = [CLEAN_AUDIO_WEIGHT, 1 - CLEAN_AUDIO_WEIGHT] if len(densities) > 1 else [1.0]
    text = render_model_set(run.templates, aligned.models, densities, kind, weights)
    run.workspace.write(f"{name}.composed", text)
    run.workspace.write("check.hed", "")
    write_lines(run.workspace / "physical", list(dict.fromkeys(aligned.lexicon.hmm_list.values())))
    run.workspace.run("HHEd", "-H", f"{name}.composed", "-w", name, "check.hed", "physical")
    return (run.workspace / name).read_bytes()


def _summarise_training(
    run: TrainingRun,
    aligned: AlignmentModel,
    pipeline: FeaturePipeline,
    densities: list[Densities],
) -> dict[str, JsonValue]:
    mixtures = (mixture for stream in densities for mixture in stream.values())
    summary: dict[str, JsonValue] = {
        "engine": str(EngineName.HTK if run.workspace.engine.htk_directory else EngineName.BUILTIN),
        "units": "as the guide's" if run.guide else str(run.config.effective_units),
        "utterances": len(aligned.alignments),
        "states": len(densities[0]),
        "Gaussians": sum(len(mixture.get_active_components()) for mixture in mixtures),
        "noisy copies": run.config.noisy_copy_count,
    }
    if Modality.VISUAL in pipeline.streams:
        summary["reduction"] = str(run.config.reduction.method)
        summary["visual size"] = pipeline.get_dimension(Modality.VISUAL)
        summary["warped copies"] = run.config.warped_copy_count
    return summary


def train_model(
    run: TrainingRun,
    pipeline: FeaturePipeline,
    modalities: Sequence[Modality],
) -> RecognitionModel:
    """Train a model of `modalities`.

    Args:
        run: The data and the settings.
        pipeline: Describes the features. Its first stream, perhaps not among `modalities`, aligns.
        modalities: Those of the model.
    """
    config = run.config
    groups = (
        [tuple(modalities)] if config.fusion is StreamFusion.CONCAT else [(m,) for m in modalities]
    )
    first_modality = pipeline.modalities[0]
    is_retrained = bool(run.copies.get(first_modality)) or (
        first_modality is Modality.VISUAL and config.reduction.needs_alignment
    )
    keeps_first_pass = groups[0] == (first_modality,) and not is_retrained
    aligned, pipeline = run_first_pass(run, pipeline, is_final=keeps_first_pass)
    densities: list[Densities] = []
    if keeps_first_pass:
        densities.append(_get_densities(aligned, aligned.unadapted_models or aligned.models))
    densities += [_train_stream(run, aligned, pipeline, g) for g in groups[len(densities) :]]
    model_pipeline = pipeline.select(modalities)
    adaptive_definitions = b""
    if config.speaker_adaptive:
        adaptive = [_get_densities(aligned, aligned.models)] if aligned.unadapted_models else []
        for group, unadapted in list(zip(groups, densities, strict=True))[len(adaptive) :]:
            adaptive.append(_train_stream(run, aligned, pipeline, group, unadapted))
        adaptive_definitions = _compose_models(
            run, aligned, adaptive, model_pipeline.kind, ADAPTIVE_MODELS_NAME
        )
    model = RecognitionModel(
        _compose_models(run, aligned, densities, model_pipeline.kind, "hmmdefs"),
        aligned.lexicon.hmm_list,
        aligned.lexicon.dictionary,
        run.data.graph,
        aligned.data.units,
        model_pipeline,
        expansion=aligned.lexicon.expansion,
        adaptive_definitions=adaptive_definitions,
        summary=_summarise_training(run, aligned, model_pipeline, densities),
        is_trained_in_noise=bool(config.noisy_copy_count),
        untrained_phones=run.data.untrained_phones,
        failures=run.failures,
    )
    if len(groups) == len(modalities):
        read_stream = partial(_iterate_stream, run)
        model = calibrate_stream_weights(model, run, aligned, densities, read_stream)
    return fit_lm_weights(model, run, aligned)
