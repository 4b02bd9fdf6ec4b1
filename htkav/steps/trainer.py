"""The steps of HTK training on one stream of data: each is a few commands in a workspace."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from htkav.engine.templates import Templates
from htkav.engine.workspace import Workspace
from htkav.formats.kinds import Kind
from htkav.formats.labels import Entry, Label, write_mlf
from htkav.formats.model_reader import read_models
from htkav.formats.model_writer import write_models
from htkav.formats.models import Array, ModelSet, State
from htkav.formats.parameters import Features, Parameters
from htkav.formats.script import write_script
from htkav.hmm.training.aligned import estimate_state_gaussians
from htkav.steps.alignment import Alignments, StateIndex
from htkav.subspace.scatter import ClassIndices
from htkav.utils.files import write_lines

_logger = logging.getLogger(__name__)

VARIANCE_FLOOR = 0.01  # Of the variance of all the data.
_DEFAULT_BEAM = 500
_BEAM_RETRIES = (1500, 10_000)  # The increment of HERest's beam, and its limit.
_MIN_HINIT_SEGMENTS = 3
_MAX_HINIT_FILES = 300
_WEIGHT_FLOOR = 10  # In units of 1e-5, so that no component is lost.

TimedLabels = Mapping[str, Sequence[Label]]  # By the name of the data file.


class Topology(NamedTuple):
    """The variables `role` and `states` of `prototype.j2`."""

    role: str
    state_count: int


class MixtureTarget(NamedTuple):
    """The number of components for one state of a model, in HTK's numbering from 2."""

    component_count: int
    model: str
    state_number: int


def write_data_lists(
    workspace: Workspace, name: str, labels: Mapping[str, Sequence[Label | str]]
) -> list[str]:
    """Write the names and the labels of data files. Return the options that name the two lists."""
    entries = (
        Entry(
            f"*/{PurePosixPath(file).stem}.lab",
            [[Label(label) if isinstance(label, str) else label for label in file_labels]],
        )
        for file, file_labels in labels.items()
    )
    write_mlf(workspace / f"{name}.mlf", entries)
    write_script(workspace / f"{name}.scp", labels)
    return ["-S", f"{name}.scp", "-I", f"{name}.mlf"]


class Trainer:
    """Trains a model set in the subdirectory `name` of a workspace.

    Attributes:
        hmm_list: The file that lists the models.
        model_file: The latest file of the models.
        beam: The beam that HERest tries first.
    """

    def __init__(
        self, workspace: Workspace, templates: Templates, name: str, log_level: int = logging.INFO
    ) -> None:
        self.workspace = workspace
        self.templates = templates
        self.name = workspace.create_directory(name)
        self.hmm_list = f"{name}/hmmlist"
        self.model_file = ""
        self.beam = _DEFAULT_BEAM
        self._log_level = log_level
        self._step_count = 0
        self._is_replayable = False  # Whether a logged command wrote `model_file`.
        self._data_options = ["-S", f"{name}/data.scp"]

    def _run_step(self, tool: str, *arguments: object) -> None:
        """Run a tool that saves the models in the next directory, and delete the old ones."""
        self._step_count += 1
        directory = self.workspace.create_directory(f"{self.name}/hmm{self._step_count}")
        self.workspace.run(tool, "-B", "-M", directory, *arguments, self.hmm_list)
        if self._is_replayable:
            (self.workspace / self.model_file).unlink()
        self.model_file = f"{directory}/hmmdefs"
        self._is_replayable = True

    def set_transcripts(self, transcripts: Mapping[str, Sequence[str]]) -> None:
        """Set the data files to train on, and the models that each passes through."""
        name = f"{self.name}/data{self._step_count}"
        self._data_options = write_data_lists(self.workspace, name, transcripts)

    def _render_prototype(
        self, name: str, topology: Topology, moments: Mapping[str, object]
    ) -> str:
        role, state_count = topology
        return self.templates.render(
            "prototype", name=name, role=role, states=state_count, **moments
        )

    def _compute_global_moments(
        self, kind: Kind, dimension: int, directory: str
    ) -> dict[str, object]:
        """Run HCompV, write the variance floor to `directory/macros`, and return the moments."""
        moments = {"kind": kind, "mean": [0.0] * dimension, "variance": [1.0] * dimension}
        prototype = f"{self.name}/global"
        self.workspace.write(
            prototype, self._render_prototype("global", Topology("single", 1), moments)
        )
        script_option = self._data_options[:2]
        self.workspace.run(
            "HCompV", *script_option, "-m", "-f", VARIANCE_FLOOR, "-M", directory, prototype
        )
        models = read_models(
            *(self.workspace / f"{directory}/{name}" for name in ("global", "vFloors"))
        )
        write_models(self.workspace / f"{directory}/macros", models, only=[("v", "varFloor1")])
        _, gaussian = next(models.gaussians())
        mean, variance = (array.values.tolist() for array in (gaussian.mean, gaussian.variance))
        return {"kind": kind, "mean": mean, "variance": variance}

    def initialise_models(
        self,
        kind: Kind,
        dimension: int,
        topologies: Mapping[str, Topology],
        timed_labels: TimedLabels,
    ) -> None:
        """Create each model from its segments in `timed_labels` or, if too few, the global mean."""
        workspace = self.workspace
        flat_directory = workspace.create_directory(f"{self.name}/flat")
        initial_directory = workspace.create_directory(f"{self.name}/hmm0")
        moments = self._compute_global_moments(kind, dimension, flat_directory)
        floor_option = "-H", f"{flat_directory}/macros"

        segments: dict[str, dict[str, list[Label]]] = {name: {} for name in topologies}
        for file, labels in timed_labels.items():
            for label in labels:
                if len(segments[label.name]) < _MAX_HINIT_FILES:
                    segments[label.name].setdefault(file, []).append(label)
        for name, topology in topologies.items():
            text = self._render_prototype(name, topology, moments)
            if sum(map(len, segments[name].values())) < _MIN_HINIT_SEGMENTS:
                workspace.write(f"{initial_directory}/{name}", text)
                continue
            prototype = f"{workspace.create_directory(f'{self.name}/prototypes')}/{name}"
            workspace.write(prototype, text)
            data_options = write_data_lists(workspace, prototype, segments[name])
            options = "-i", 5, "-l", name, "-M", initial_directory
            workspace.run("HInit", *data_options, *floor_option, *options, prototype)
        write_lines(workspace / self.hmm_list, list(topologies))
        workspace.write(empty_script := f"{self.name}/gather.hed", "")
        self._run_step(
            "HHEd", *floor_option, "-d", initial_directory, "-w", "hmmdefs", empty_script
        )

    def set_models(self, models: ModelSet) -> None:
        """Continue from `models`, which the library has computed."""
        self._step_count += 1
        directory = self.workspace.create_directory(f"{self.name}/hmm{self._step_count}")
        self.model_file = f"{directory}/hmmdefs"
        self.hmm_list = f"{directory}/hmmlist"
        self._is_replayable = False
        write_models(self.workspace / self.model_file, models, binary=True)
        write_lines(self.workspace / self.hmm_list, list(models.logical))

    def start_from_alignment(
        self, models: ModelSet, alignments: Alignments, utterances: Iterable[tuple[int, Parameters]]
    ) -> dict[State, float]:
        """Give each state of `models` the Gaussian of its aligned frames, and continue from those.

        The features of `utterances`, by their indices, may be of any kind. Returns the number of
        frames of each state.
        """
        states = StateIndex(models, {})

        def iterate_frames() -> Iterator[tuple[ClassIndices, Features]]:
            for index, data in utterances:
                models.kind = data.kind
                yield states.get_frame_states(alignments[index]), data.values

        estimates = estimate_state_gaussians(len(states.indices), iterate_frames(), VARIANCE_FLOOR)
        for state, mixture in zip(states.indices, estimates.mixtures, strict=True):
            state.streams = [mixture]
        models.widths = (len(estimates.variance_floor),)
        models.define_macro("v", "varFloor1", Array(estimates.variance_floor))
        self.set_models(models)
        return dict(zip(states.indices, estimates.frame_counts.tolist(), strict=True))

    def copy_models(self, other: Trainer) -> None:
        """Start from the current models of `other`."""
        self.hmm_list = other.hmm_list
        self.model_file = f"{self.name}/hmmdefs"
        shutil.copyfile(self.workspace / other.model_file, self.workspace / self.model_file)

    def edit_models(self, template: str, **values: object) -> None:
        """Run HHEd with the script of `TEMPLATE.hed.j2`."""
        self.run_edit_script(template, self.templates.render(f"{template}.hed", **values))

    def run_edit_script(self, name: str, text: str) -> None:
        """Run HHEd with the script `text`."""
        script = f"{self.name}/{name}{self._step_count}.hed"
        self.workspace.write(script, text)
        self._run_step("HHEd", "-H", self.model_file, script)

    def reestimate_models(self, pass_count: int, *options: str) -> None:
        """Run HERest `pass_count` times."""
        limits = "-m", 1, "-w", _WEIGHT_FLOOR, "-t", self.beam, *_BEAM_RETRIES
        for _ in range(pass_count):
            self._run_step(
                "HERest", "-T", 1, "-H", self.model_file, *self._data_options, *limits, *options
            )

    def retrain_on_features(self, file_pairs: Mapping[str, str]) -> None:
        """Estimate the models on new data files by single-pass retraining.

        `file_pairs` maps each current data file to the new one, which has the same stem.
        """
        script = f"{self.name}/pairs{self._step_count}.scp"
        write_lines(self.workspace / script, [f"{old} {new}" for old, new in file_pairs.items()])
        data_options = self._data_options
        self._data_options = ["-S", script, *data_options[2:]]
        self.reestimate_models(1, "-r", "-u", "mvw")
        self._data_options = data_options

    def split_mixtures(
        self, targets: Sequence[MixtureTarget], *, pass_count: int, initial_count: int = 1
    ) -> None:
        """Double the components of states, with training after each step, up to their targets.

        The states have `initial_count` components so far, or their target if that is lower.
        """
        max_count = max((target.component_count for target in targets), default=1)
        count = initial_count
        while count < max_count:
            next_count = min(2 * count, max_count)
            _logger.log(
                self._log_level, "Training the %s models: %d mixtures", self.name, next_count
            )
            splits = [(min(n, next_count), *state) for n, *state in targets if n > count]
            self.edit_models("mixtures", splits=splits)
            self.reestimate_models(pass_count)
            count *= 2

    def read_models(self) -> ModelSet:
        """Return the current models."""
        return read_models(self.workspace / self.model_file)
