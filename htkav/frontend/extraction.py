"""Filling a feature directory from recordings. What is up to date is not computed again."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from htkav.acoustic.convert import convert_parameters
from htkav.acoustic.digital_silence import recentre_features
from htkav.acoustic.psf import compute_psf_mfcc
from htkav.corpus.corpus import Corpus
from htkav.corpus.feature_index import (
    INDEX_NAME,
    NETWORK_NAME,
    PROJECTION_NAME,
    FeatureIndex,
    UtteranceEntry,
    get_parameter_name,
)
from htkav.corpus.utterance import Utterance, check_durations
from htkav.engine.runtime import Runtime
from htkav.errors import FatalError, HtkavError, prefix_errors
from htkav.formats.parameters import (
    Parameters,
    read_parameters,
    require_finite,
    write_parameters,
)
from htkav.formats.script import write_script
from htkav.frontend.audio_loading import AudioLoader, Waveform, get_recording_signature
from htkav.frontend.config import NoiseConfig
from htkav.frontend.external import match_files
from htkav.frontend.feature_set import FeatureSet
from htkav.frontend.front_end import FrontEnd
from htkav.frontend.pipeline import FeaturePipeline
from htkav.frontend.visual_features import (
    CACHE_NAME,
    VisualFeatures,
    compute_time_origin,
    extract_visual_features,
    measure_waveform,
)
from htkav.media.audio import write_wav
from htkav.subspace.projection import SpeakerMoments
from htkav.utils.choices import Modality
from htkav.utils.files import normalise_path, write_file
from htkav.utils.fingerprints import compute_fingerprint, get_file_signature
from htkav.utils.output_directory import OutputDirectory, open_output_directory
from htkav.utils.output_guard import OutputGuard
from htkav.visual.kinds import EXTERNAL_KIND

_logger = logging.getLogger(__name__)

UNREDUCED_NAME = "unreduced"  # The subdirectory of the features before their projection.
_TASK_SIZE = 4  # Utterances that a worker takes at once, in a corpus of over 50.
_BATCH_SIZE = 200  # Utterances between two runs of HCopy.


@dataclass
class _Job:
    """The state of one utterance. `waveform` has no samples, which are in the workspace."""

    index: int
    utterance: Utterance
    fingerprint: str
    external_files: dict[Modality, Path]
    moments: SpeakerMoments | None
    errors: dict[Modality, str] = field(default_factory=dict)
    stored_modalities: list[Modality] = field(default_factory=list)
    waveform: Waveform | None = None
    visual_features: VisualFeatures | None = None

    @contextlib.contextmanager
    def catch_errors(self, modality: Modality) -> Iterator[None]:
        """Record a failure to compute one modality, and continue."""
        recording = self.utterance.get_recording(modality)
        try:
            with prefix_errors(recording if isinstance(recording, Path) else self.utterance.id):
                yield
        except FatalError:
            raise
        except HtkavError as error:
            self.errors[modality] = str(error)


class _MediaReader(NamedTuple):
    """The work on each recording, which may be sent to another machine."""

    front_end: FrontEnd
    noise: NoiseConfig
    audio_loader: AudioLoader
    cache_roots: Sequence[Path]
    workspace_directory: Path

    def _read_audio(self, job: _Job) -> None:
        utterance = job.utterance
        path = self.workspace_directory / str(job.index)
        config = self.front_end.acoustic_config
        if source := self.front_end.external.get(Modality.AUDIO):
            waveform = measure_waveform(utterance, self.front_end.fps)
            file = job.external_files.get(Modality.AUDIO)
            data = source.resample_audio_features(
                file, utterance, waveform.recording_seconds, config
            )
            write_parameters(path.with_suffix(".htk"), data)
            job.waveform = waveform
            return
        waveform = self.audio_loader.load_waveform(utterance)
        if self.front_end.audio == "psf":
            statics = compute_psf_mfcc(waveform.samples, self.front_end.rate, config)
            data = convert_parameters(
                Parameters(statics, config.targetrate), self.front_end.audio_kind, config
            )
            write_parameters(path.with_suffix(".htk"), data)
        else:
            write_wav(path.with_suffix(".wav"), waveform.samples, self.front_end.rate)
        job.waveform = waveform._replace(samples=np.empty(0, np.float32))

    def read_media(self, jobs: Sequence[_Job]) -> Sequence[_Job]:
        for job in jobs:
            for modality in (m for m in self.front_end.modalities if m not in job.errors):
                with job.catch_errors(modality):
                    if modality is Modality.AUDIO:
                        self._read_audio(job)
                    else:
                        job.visual_features = extract_visual_features(
                            job.utterance,
                            job.waveform,
                            self.front_end,
                            self.noise,
                            self.cache_roots,
                            job.external_files.get(Modality.VISUAL),
                        )
        return jobs


class _Extractor:
    def __init__(
        self,
        reader: _MediaReader,
        corpus: Corpus,
        pipeline: FeaturePipeline,
        directory: OutputDirectory,
        runtime: Runtime,
    ) -> None:
        self._reader = reader
        self._front_end = reader.front_end
        self._acoustic_config = reader.front_end.acoustic_config
        self._projection = pipeline.projection
        self._directory = directory
        self._runtime = runtime
        self._external_files = {
            modality: match_files(Path(source.directory), corpus)
            for modality, source in reader.front_end.external.items()
        }
        self._settings_fingerprint = compute_fingerprint(
            pipeline.to_front_end_values(),
            runtime.engine.htk_directory,
            reader.noise,
            reader.audio_loader.fingerprint,
        )

    def create_job(self, index: int, utterance: Utterance, moments: SpeakerMoments | None) -> _Job:
        """Start on an utterance. It has its `stored_modalities` already if they are up to date."""
        modalities = self._front_end.modalities
        recordings = {
            modality: source.absolute() if isinstance(source, Path) else source
            for modality, source in utterance.recordings.items()
        }
        locator = None
        if Modality.VISUAL in modalities:
            locator = self._front_end.locator.select_utterance(utterance.id).get_signature()
        external_files = {
            modality: files[utterance.id]
            for modality, files in self._external_files.items()
            if utterance.id in files
        }
        fingerprint = compute_fingerprint(
            (
                self._settings_fingerprint,
                locator,
                *map(get_file_signature, external_files.values()),
            ),
            (utterance.id, utterance.audio_offset, utterance.start, utterance.end),
            moments and [np.asarray(value).tolist() for value in moments],
            {modality: get_recording_signature(source) for modality, source in recordings.items()},
        )
        job = _Job(
            index,
            replace(utterance, recordings=recordings, transcript=None),
            fingerprint,
            external_files,
            moments,
        )
        streams = tuple(Modality) if len(modalities) > 1 else modalities
        names = [get_parameter_name(stream, utterance.id) for stream in streams]
        if all(self._directory.is_current(name, fingerprint) for name in names):
            job.stored_modalities = list(modalities)
        else:
            self._directory.check(names)
        for modality in (m for m in modalities if not utterance.get_recording(m)):
            if getattr(self._front_end, modality) == EXTERNAL_KIND and recordings:
                continue  # The other modality's recording gives the duration.
            job.errors[modality] = utterance.errors.get(modality, f"has no {modality} recording")
        return job

    def _resample_video(
        self, job: _Job, visual: VisualFeatures, audio: Parameters | None
    ) -> Parameters:
        utterance = job.utterance
        is_separate = Modality.AUDIO in utterance.recordings
        origin = compute_time_origin(utterance, visual.span[0], job.waveform if audio else None)
        values = visual.resample(
            self._front_end,
            origin + utterance.start,
            visual.span[1] if utterance.end is None else origin + utterance.end,
            len(audio.values) if audio else None,
            is_excerpt=is_separate or utterance.is_segment,
        )
        if projection := self._projection:
            if (dimension := values.shape[1]) != projection.input_width:
                expected = projection.input_width
                raise HtkavError(f"has {dimension} visual values in a frame, not {expected}")
            values = projection.apply(values, job.moments)
        return Parameters(values, self._acoustic_config.targetrate)

    def _collect_streams(self, job: _Job, audio_path: Path) -> dict[Modality, Parameters]:
        streams = {}
        if job.waveform:
            with job.catch_errors(Modality.AUDIO):
                audio = read_parameters(audio_path)
                require_finite("the audio features", audio.values)
                if job.waveform.is_padding is not None:
                    audio = recentre_features(audio, job.waveform.is_padding, self._acoustic_config)
                    write_parameters(audio_path, audio)
                streams[Modality.AUDIO] = audio
        if visual := job.visual_features:
            is_separate = Modality.AUDIO in job.utterance.recordings
            if job.waveform and streams and is_separate and job.utterance.audio_offset is None:
                with job.catch_errors(Modality.AUDIO):
                    check_durations(job.waveform.recording_seconds, float(np.ptp(visual.span)))
                if error := job.errors.get(Modality.AUDIO):
                    job.errors[Modality.VISUAL] = error
                    return {}
            with job.catch_errors(Modality.VISUAL):
                streams[Modality.VISUAL] = self._resample_video(
                    job, visual, streams.get(Modality.AUDIO)
                )
        if len(streams) > 1:
            values = np.hstack([data.values for data in streams.values()])
            streams[Modality.AV] = Parameters(values, self._acoustic_config.targetrate)
        return streams

    def _store_features(self, job: _Job) -> None:
        audio_path = self._reader.workspace_directory / f"{job.index}.htk"
        streams = self._collect_streams(job, audio_path)
        audio_path.with_suffix(".wav").unlink(missing_ok=True)
        for modality in Modality:
            name = get_parameter_name(modality, job.utterance.id)
            if modality not in streams:
                self._directory.remove(name)
            elif modality is Modality.AUDIO:  # HCopy's own file is moved into place.
                self._directory.publish(name, audio_path, fingerprint=job.fingerprint)
            else:
                write_stream = partial(write_parameters, data=streams[modality])
                self._directory.write(name, write_stream, fingerprint=job.fingerprint)
        job.stored_modalities = [m for m in Modality.AV.streams if m in streams]
        job.waveform = job.visual_features = None

    def run_jobs(self, jobs: list[_Job], *, require_success: bool) -> Iterator[_Job]:
        """Extract the features of `jobs`. With `require_success`, it is an error if all fail."""
        workspace = self._runtime.create_workspace(self._reader.workspace_directory)
        self._front_end.write_config(workspace / "hcopy.conf", SAVEWITHCRC="F", SAVECOMPRESSED="F")
        for batch in batched(jobs, _BATCH_SIZE, strict=False):
            tasks = list(batched(batch, _TASK_SIZE if len(jobs) > 50 else 1, strict=False))
            results = chain.from_iterable(self._runtime.engine.map(self._reader.read_media, tasks))
            for job, result in zip(batch, results, strict=True):
                vars(job).update(vars(result))
                if job.visual_features and job.visual_features.warning:
                    _logger.warning("%s: %s", job.utterance.id, job.visual_features.warning)
                yield job
            require_success &= not any(job.waveform or job.visual_features for job in batch)
            if require_success and batch[-1] is jobs[-1]:
                raise HtkavError(next(iter(jobs[0].errors.values())))
            indices = [job.index for job in batch if job.waveform]
            if indices and self._front_end.audio == "hcopy":
                script_name = f"{indices[0]}.scp"
                write_script(workspace / script_name, [(f"{i}.wav", f"{i}.htk") for i in indices])
                workspace.run("HCopy", "-C", "hcopy.conf", "-S", script_name)
            self._directory.remove(INDEX_NAME)
            for job in batch:
                self._store_features(job)


def _write_lists(directory: OutputDirectory, utterances: Sequence[Utterance]) -> None:
    """Write a list for each stream. It holds absolute paths, so HTK reads it from anywhere."""
    root = normalise_path(directory.path)
    for modality in Modality:
        ids = [u.id for u in utterances if all(m in u.features for m in modality.streams)]
        if ids:
            paths = (f"{root}/{get_parameter_name(modality, name)}" for name in ids)
            directory.write(
                f"{modality}.scp", partial(write_script, rows=paths), keep_conflict=True
            )
        else:
            directory.remove_stale([f"{modality}.scp"])


def fill_directory(
    corpus: Corpus,
    pipeline: FeaturePipeline,
    directory: OutputDirectory,
    runtime: Runtime,
    *,
    noise: NoiseConfig = NoiseConfig(),
    cache_roots: Sequence[Path] = (),
) -> FeatureSet:
    """Compute the features of a corpus's recordings.

    Args:
        corpus: The recordings.
        pipeline: The front end, and any projection.
        directory: The feature directory.
        runtime: Runs HCopy.
        noise: How the recordings are degraded first.
        cache_roots: Other feature directories that may have the mouth crops.
    """
    front_end = pipeline.require_front_end()
    if front_end.has_network_kind and not front_end.network:
        raise HtkavError("only htkav train trains --visual cnn; give cnn:MODEL or --like MODEL")
    writers: dict[str, Callable[[Path], object]] = {}
    if pipeline.projection:
        writers[PROJECTION_NAME] = pipeline.projection.write
    if network := front_end.network:
        writers[NETWORK_NAME] = lambda path: write_file(path, network.content)
    directory.check([INDEX_NAME, *writers])
    directory.check_protection(f"{modality}.scp" for modality in Modality)
    if Modality.VISUAL in front_end.modalities:
        (directory.path / CACHE_NAME).mkdir(exist_ok=True)
    roots = [path.absolute() for path in (directory.path, *cache_roots, *corpus.feature_indexes)]
    speaker_moments = {}
    if pipeline.projection and pipeline.projection.uses_speakers and any(u.speaker for u in corpus):
        path = directory.path / UNREDUCED_NAME
        speaker_moments = extract_to_directory(
            corpus,
            FeaturePipeline(front_end),
            path,
            directory.guard,
            runtime,
            noise=noise,
            cache_roots=roots,
        ).get_speaker_moments(Modality.VISUAL)
        roots.append(path.absolute())
    audio_loader = AudioLoader(front_end, noise, corpus)
    reader = _MediaReader(front_end, noise, audio_loader, roots, directory.scratch / "hcopy")
    extractor = _Extractor(reader, corpus, pipeline, directory, runtime)
    jobs = [
        extractor.create_job(i, u, speaker_moments.get(u.speaker)) for i, u in enumerate(corpus)
    ]
    if pending := [job for job in jobs if not job.stored_modalities]:
        steps = extractor.run_jobs(pending, require_success=len(pending) == len(jobs))
        list(runtime.progress(steps, len(pending), "Extracting features"))
    utterances = [
        replace(
            utterance,
            recordings=job.utterance.recordings,
            features={
                m: directory.path / get_parameter_name(m, utterance.id)
                for m in job.stored_modalities
            },
            errors=job.errors,
        )
        for utterance, job in zip(corpus, jobs, strict=True)
    ]
    _write_lists(directory, utterances)
    for name, write_to in writers.items():
        directory.write(name, write_to)
    directory.remove_stale({PROJECTION_NAME, NETWORK_NAME} - writers.keys())
    index = FeatureIndex(
        front_end=pipeline.to_front_end_values(), noise=noise.to_index_values(), utterances=[]
    )
    entries = list(map(UtteranceEntry.from_utterance, utterances))
    directory.write(INDEX_NAME, index.model_copy(update={"utterances": entries}).write)
    if not any(utterance.features for utterance in utterances):
        raise HtkavError(next(iter(utterances[0].errors.values())))
    extracted = replace(
        corpus,
        utterances=utterances,
        feature_indexes={directory.path: index},
        has_new_offsets=False,
    )
    failures = {u.id: "; ".join(dict.fromkeys(u.errors.values())) for u in utterances if u.errors}
    return FeatureSet(
        extracted, FeaturePipeline(front_end, pipeline.projection), noise.snr, failures
    )


def extract_to_directory(
    corpus: Corpus,
    pipeline: FeaturePipeline,
    path: Path,
    guard: OutputGuard,
    runtime: Runtime,
    *,
    noise: NoiseConfig = NoiseConfig(),
    cache_roots: Sequence[Path] = (),
) -> FeatureSet:
    """Open the feature directory `path`, and fill it as `fill_directory` does."""
    with open_output_directory(path, "features", guard) as directory:
        return fill_directory(
            corpus, pipeline, directory, runtime, noise=noise, cache_roots=cache_roots
        )
