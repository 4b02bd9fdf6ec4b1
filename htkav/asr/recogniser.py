"""A trained speech recogniser."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from htkav.asr.adaptation import HYPOTHESES_NAME, adapt_model, check_adaptable
from htkav.asr.decoding.align import align_utterances
from htkav.asr.decoding.decode import Decoder, DecodingConfig
from htkav.asr.decoding.results import AlignmentResult, DecodingResult
from htkav.asr.decoding.workspace import AudioWeight, check_decoding_input
from htkav.asr.importing import HtkFiles, import_model
from htkav.asr.joining import join_models
from htkav.asr.language import read_grammar_graph, restrict_graph
from htkav.asr.model import (
    RecognitionModel,
    is_model_directory,
    open_model_directory,
    publish_model,
    read_model,
)
from htkav.asr.new_words import NEW_WORDS_NAME, save_new_words
from htkav.asr.pronunciations import add_pronunciations, warn_of_untrained_phones
from htkav.corpus.dictionaries import read_pronunciations
from htkav.corpus.labelled import read_labelled_utterances
from htkav.engine.runtime import Runtime
from htkav.errors import HtkavError, refuse_options
from htkav.formats.labels import MLF
from htkav.formats.score_tables import SCORE_TABLE, write_scores
from htkav.frontend.pipeline import FeaturePipeline
from htkav.frontend.preparation import Data, create_feature_set
from htkav.utils.choices import DEFAULT_NBEST_COUNT, AdaptationMethod, AlignmentFormat, JoinLevel
from htkav.utils.files import PathLike
from htkav.utils.output_guard import create_parent, is_device

_ALIGNMENT_SUFFIXES = {AlignmentFormat.LAB: ".lab", AlignmentFormat.TEXTGRID: ".TextGrid"}


@dataclass(frozen=True, eq=False)
class Recogniser:
    """An immutable recogniser, whose methods are safe to call from several threads.

    Each method takes `data`: a `Corpus`, a `FeatureSet`, one or more `Utterance`s, or a path.

    Attributes:
        model: The HMMs, the dictionary, the network and the feature pipeline.
        source_files: The files that it was made from, which its outputs never replace.
    """

    model: RecognitionModel
    source_files: Sequence[Path] = ()

    @classmethod
    def load(cls, directory: PathLike) -> Recogniser:
        """Read a model directory."""
        return cls(read_model(Path(directory)))

    @classmethod
    def from_htk(
        cls,
        *sources: PathLike,
        dictionary: PathLike,
        hmm_list: PathLike | None = None,
        config_files: Sequence[PathLike] = (),
        sample_rate: int | None = None,
        grammar: PathLike | None = None,
        output_directory: PathLike | None = None,
        runtime: Runtime | None = None,
    ) -> Recogniser:
        """Read a lab's own HTK models.

        Args:
            sources: Model files, or directories of them.
            dictionary: The pronunciation dictionary.
            hmm_list: The list of the models. If None, one in `sources`, or else all.
            config_files: HCopy's configurations. Without them it takes only parameter files.
            sample_rate: The rate of the training audio in Hz, if SOURCERATE does not give it.
            grammar: An HParse grammar or an SLF network. If None, any word may follow any other.
            output_directory: A model directory to write. It is checked before the work starts.
            runtime: Says what `output_directory` may replace.
        """
        files = HtkFiles(
            tuple(map(Path, sources)),
            Path(dictionary),
            Path(hmm_list) if hmm_list else None,
            tuple(map(Path, config_files)),
            sample_rate,
        )
        runtime = runtime or Runtime()
        source_files = [*files.list_files(), *([Path(grammar)] if grammar else [])]
        guard = runtime.create_guard(source_files)
        with open_model_directory(output_directory, guard, runtime) as directory:
            model = import_model(files)
            warn_of_untrained_phones(files.dictionary, model.untrained_phones)
            if grammar:
                graph = read_grammar_graph(Path(grammar))
                model = replace(model, graph=restrict_graph(graph, model.get_vocabulary(), grammar))
            if output_directory:
                publish_model(model, directory, directory.create_staging_directory())
        return cls(model, source_files)

    @classmethod
    def load_with_dictionary(
        cls,
        path: PathLike,
        dictionary: PathLike,
        *,
        hmm_list: PathLike | None = None,
        config_files: Sequence[PathLike] = (),
        sample_rate: int | None = None,
    ) -> Recogniser:
        """Add the words of `dictionary` to a model directory's, or read a lab's models with it."""
        if not is_model_directory(Path(path)):
            recogniser = cls.from_htk(
                path,
                dictionary=dictionary,
                hmm_list=hmm_list,
                config_files=config_files,
                sample_rate=sample_rate,
            )
            return replace(recogniser, model=replace(recogniser.model, directory=Path(path)))
        refuse_options(
            f"{path} has its own", hmm_list=hmm_list, config=config_files or None, rate=sample_rate
        )
        return cls.load(path).add_pronunciations(dictionary)

    @property
    def pipeline(self) -> FeaturePipeline:
        """How the recogniser computes its input."""
        return self.model.pipeline

    @property
    def failures(self) -> dict[str, str]:
        """Why each utterance that training or adaptation skipped was skipped, by its ID."""
        return dict(self.model.failures)

    def uses_speakers(self, data: Data) -> bool:
        """Return whether the speakers of `data` affect the results of `decode` and `align`."""
        pipeline = self.pipeline
        is_projected = create_feature_set(data).pipeline.projection is not None
        normalises_video = pipeline.projection and pipeline.projection.uses_speakers
        return bool(
            self.model.adaptive_definitions
            or pipeline.audio_projection
            or (normalises_video and not is_projected)
        )

    def list_files(self) -> Iterator[Path]:
        """Yield the files that it was read or made from."""
        yield from self.source_files
        yield from self.model.list_files()

    def save(self, directory: PathLike, *, runtime: Runtime | None = None) -> None:
        """Write a model directory, which may not be the one that the recogniser was read from."""
        runtime = runtime or Runtime()
        with open_model_directory(
            directory, runtime.create_guard(self.list_files()), runtime
        ) as output:
            publish_model(self.model, output, output.create_staging_directory())

    def add_pronunciations(self, dictionary: PathLike) -> Recogniser:
        """Return the recogniser that can also align the words of `dictionary`."""
        model = add_pronunciations(self.model, read_pronunciations(Path(dictionary)))
        return Recogniser(model, [*self.source_files, Path(dictionary)])

    def join(
        self,
        visual: Recogniser,
        *,
        level: JoinLevel | str = JoinLevel.SYNC,
        audio_weight: float | None = None,
        runtime: Runtime | None = None,
    ) -> Recogniser:
        """Return the two-stream recogniser of this audio one and `visual`: middle fusion.

        Args:
            visual: A visual recogniser with the same models.
            level: "sync" pairs the states in order, and "async" in every combination.
            audio_weight: From 0 to 1. If None, decoding estimates it for each utterance.
            runtime: Provides the templates.
        """
        templates = (runtime or Runtime()).templates
        model = join_models(
            self.model, visual.model, JoinLevel.parse(level), audio_weight, templates
        )
        return Recogniser(model, [*self.list_files(), *visual.list_files()])

    def decode(
        self,
        data: Data,
        config: DecodingConfig = DecodingConfig(),
        *,
        output: PathLike | None = None,
        scores_output: PathLike | None = None,
        runtime: Runtime | None = None,
    ) -> DecodingResult:
        """Recognise the words of each utterance.

        Args:
            data: Recordings or features.
            config: The network, the weights and the beam.
            output: An MLF to write. It is checked before the work starts.
            scores_output: A table of the N best sentences' scores to write, likewise.
            runtime: Runs the HTK tools.
        """
        runtime = runtime or Runtime()
        source = create_feature_set(data)
        guard = runtime.create_guard(
            source.corpus.list_files(), self.list_files(), config.list_files()
        )
        if output:
            guard.check_file(Path(output), MLF)
        if scores_output:
            guard.check_file(Path(scores_output), SCORE_TABLE)
            config = replace(config, nbest_count=config.nbest_count or DEFAULT_NBEST_COUNT)
        decoder = Decoder(self.model, source, config)
        with runtime.open_scratch(Path(output) if output else None) as scratch:
            result = decoder.decode(scratch, runtime)
            if scores_output:
                write_scores(create_parent(Path(scores_output)), result.scores)
            if output:
                result.write_mlf(output)
        return result

    def align(
        self,
        data: Data,
        *,
        audio_weight: AudioWeight = None,
        output: PathLike | None = None,
        output_format: AlignmentFormat | str = AlignmentFormat.MLF,
        runtime: Runtime | None = None,
    ) -> AlignmentResult:
        """Find the times of the words and phones of each utterance's transcript.

        Args:
            data: Recordings or features, with transcripts.
            audio_weight: As in `DecodingConfig`.
            output: An MLF, or a directory of files, to write. It is checked before the work starts.
            output_format: "mlf", "lab" or "textgrid".
            runtime: Runs the HTK tools.
        """
        runtime = runtime or Runtime()
        file_format = AlignmentFormat.parse(output_format)
        source = create_feature_set(data)
        guard = runtime.create_guard(source.corpus.list_files(), self.list_files())
        labelled = read_labelled_utterances(source.corpus)
        check_decoding_input(self.model, source, audio_weight)

        def align_into(scratch: Path, new_words_path: Path | None) -> AlignmentResult:
            needs_durations = not output or file_format is AlignmentFormat.TEXTGRID
            result = align_utterances(
                self.model,
                source,
                labelled,
                audio_weight,
                scratch,
                runtime,
                measure_durations=needs_durations,
            )
            save_new_words(new_words_path, result.new_words, guard)
            return result

        if not output:
            with runtime.open_scratch() as scratch:
                return align_into(scratch, None)
        if file_format is AlignmentFormat.MLF:
            if Path(output).is_dir():
                raise HtkavError(
                    f"{output}: is a directory; name an MLF, or give --format lab or textgrid"
                )
            guard.check_file(Path(output), MLF)
            with runtime.open_scratch(Path(output)) as scratch:
                path = Path(output).with_suffix(f".{NEW_WORDS_NAME}")
                result = align_into(scratch, None if is_device(Path(output)) else path)
                result.write_mlf(output)
            return result
        with runtime.open_output(output, "alignments", guard) as directory:
            names = {u.id: u.id + _ALIGNMENT_SUFFIXES[file_format] for u in source.corpus}
            directory.check_protection(names.values())
            result = align_into(directory.scratch, directory.path / NEW_WORDS_NAME)
            directory.remove_stale(name for key, name in names.items() if key not in result)
            for utterance_id, alignment in result.items():
                is_textgrid = file_format is AlignmentFormat.TEXTGRID
                write_to = alignment.write_textgrid if is_textgrid else alignment.write_labels
                directory.write(names[utterance_id], write_to, keep_conflict=True)
        return result

    def adapt(
        self,
        data: Data,
        *,
        method: AdaptationMethod | str = AdaptationMethod.MLLR_MAP,
        output_directory: PathLike | None = None,
        runtime: Runtime | None = None,
    ) -> Recogniser:
        """Return the recogniser for the one speaker of `data`.

        Args:
            data: Recordings or features. Without transcripts, they are recognised first.
            method: "mllr+map", "mllr", "cmllr" or "map".
            output_directory: A model directory to write, with the commands that were run.
            runtime: Runs the HTK tools.
        """
        runtime = runtime or Runtime()
        method = AdaptationMethod.parse(method)
        source = create_feature_set(data)
        check_adaptable(self.model, method)
        check_decoding_input(self.model, source, None)
        guard = runtime.create_guard(source.corpus.list_files(), self.list_files())
        with open_model_directory(output_directory, guard, runtime) as directory:
            if not source.corpus.has_transcripts:
                directory.check([HYPOTHESES_NAME])
            staging = directory.create_staging_directory()
            model = adapt_model(self.model, source, method, directory.scratch, staging, runtime)
            publish_model(model, directory, staging)
        return Recogniser(replace(model, directory=directory.path if output_directory else None))
