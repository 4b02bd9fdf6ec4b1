"""HHEd's commands: each parses its arguments and calls the library."""

from collections.abc import Callable

import numpy as np

from htkav.errors import HtkavError
from htkav.formats.kinds import Kind, get_standard_streams
from htkav.formats.model_reader import read_models
from htkav.formats.models import MAX_MIXTURES, ModelSet, State, get_child_parts
from htkav.formats.occupancies import read_occupancies
from htkav.formats.script import read_hmm_list, write_hmm_list
from htkav.formats.transforms import write_definitions
from htkav.formats.trees import Questions, Tree, read_trees, write_trees
from htkav.hmm.adaptation.regression import build_regression_tree
from htkav.hmm.editing import cloning, mixtures, reshaping, tying
from htkav.hmm.editing.clustering import cluster_states
from htkav.hmm.editing.items import Item, NameIndex, find_items, parse_patterns
from htkav.hmm.editing.trees import TreeClusteringConfig, add_unseen_models, build_tree
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.paths import derive_path
from htkav.tools.hhed.script import ScriptScanner

type _Handler = Callable[[ModelEditor], None]

UNSUPPORTED_COMMANDS = {
    "FC": "full covariances",
    "HK": "tied mixtures and discrete models",
    "JO": "tied mixtures",
    "PR": "projections",
    "XF": "input transforms",
}
COMMANDS: dict[str, _Handler] = {}
_ITEM_SYNTAX = {"t": "transP", "p": "state[i].mix", "s": "state[i]"}
_MODEL_LIST_COMMANDS = ("AU", "CL", "DP", "MT")  # These change the set of logical names.


def _register_command(*names: str) -> Callable[[_Handler], _Handler]:
    def register_handler(handler: _Handler) -> _Handler:
        COMMANDS.update(dict.fromkeys(names, handler))
        return handler

    return register_handler


class ModelEditor:
    """Interprets an edit script, and holds the statistics, questions and trees that it loads."""

    def __init__(
        self, invocation: ToolInvocation, models: ModelSet, scanner: ScriptScanner
    ) -> None:
        self._invocation = invocation
        self._models = models
        self._scanner = scanner
        self._command = ""
        self._name_index = NameIndex(models.logical)
        self._occupancies: dict[State, float] = {}
        self._min_occupancy = 0.0
        self._questions: Questions = {}
        self._trees: list[Tree] = []
        self._question_masks: dict[str, np.typing.NDArray[np.bool_]] = {}

    def run_script(self) -> None:
        """Run every command, and prefix any error with its line number."""
        try:
            while command := self._scanner.read_command():
                if feature := UNSUPPORTED_COMMANDS.get(command):
                    raise HtkavError(f"the command {command} ({feature}) is not supported", 2650)
                if command not in COMMANDS:
                    raise HtkavError(f"the command {command} is unknown", 2650)
                self._command = command
                COMMANDS[command](self)
                if command in _MODEL_LIST_COMMANDS:
                    self._name_index = NameIndex(self._models.logical)
                    self._question_masks = {}
        except HtkavError as error:
            raise HtkavError(f"{self._scanner.format_location()}: {error}", error.code) from None

    def _read_items(self, type_code: str = "") -> list[Item]:
        """Read an item list, whose items must have the macro type `type_code` if that is set."""
        text = self._scanner.read_braced_list()
        items = find_items(text, self._models.logical, self._name_index)
        while self._name_index.unknown:
            name = self._name_index.unknown.pop()
            location = self._scanner.format_location()
            self._invocation.write_warning(f'{location}: the model "{name}" does not exist')
        if not items:
            location = self._scanner.format_location()
            self._invocation.write_htk_warning(2631, f"{location}: nothing matches {{{text}}}")
        elif type_code and items[0].macro_type != type_code:
            syntax = _ITEM_SYNTAX[type_code]
            raise HtkavError(f"{self._command} needs items of the form {syntax}", 7231)
        return items

    def _require_statistics(self) -> None:
        if not self._occupancies:
            raise HtkavError(f"{self._command} needs the statistics that LS or RO loads", 2655)

    @_register_command("AT", "RT")
    def _set_transition(self) -> None:
        source = self._scanner.read_integer()
        target = self._scanner.read_integer()
        probability = self._scanner.read_float() if self._command == "AT" else 0.0
        for matrix in dict.fromkeys(item.get() for item in self._read_items("t")):
            reshaping.set_transition(matrix, source, target, probability)

    @_register_command("MU", "MD")
    def _resize_mixtures(self) -> None:
        literal = self._scanner.read_integer_literal()
        items = self._read_items("p")
        count = int(literal)
        if not 1 <= count <= MAX_MIXTURES:
            message = f"the component count must be from 1 to {MAX_MIXTURES}, but is {count}"
            raise HtkavError(message, 2632)
        min_gconst = mixtures.compute_min_gconst(self._models)
        for mixture in (item.get() for item in items):
            if self._command == "MD":
                mixtures.merge_components(mixture, count)
            else:
                base_count = len(mixture.get_active_components()) if literal.startswith("+") else 0
                mixtures.split_mixture(mixture, base_count + count, min_gconst=min_gconst)

    @_register_command("TI")
    def _tie_items(self) -> None:
        macro_name = self._scanner.read_string()
        if items := self._read_items():
            tying.tie_items(self._models, macro_name, items)

    @_register_command("UT")
    def _untie_items(self) -> None:
        if items := self._read_items():
            tying.untie_items(self._models, items)

    @_register_command("MM")
    def _create_macros(self) -> None:
        macro_prefix = self._scanner.read_string()
        for item_number, item in enumerate(self._read_items(), 1):
            if item.macro_type == "p" or not (item.get() and item.get().name):
                tying.tie_items(self._models, f"{macro_prefix}{item_number}", [item])

    @_register_command("CL")
    def _clone_models(self) -> None:
        cloning.clone_models(self._models, read_hmm_list(self._scanner.read_string()))

    @_register_command("DP")
    def _duplicate_models(self) -> None:
        type_codes = self._scanner.read_string()
        copy_count = self._scanner.read_integer()
        suffixes = [self._scanner.read_string() for _ in range(copy_count)]
        cloning.duplicate_models(self._models, type_codes, suffixes)

    @_register_command("MT")
    def _create_triphones(self) -> None:
        triphone_names = list(read_hmm_list(self._scanner.read_string()))
        hmm_list = cloning.join_biphones(self._models, triphone_names)
        # The HTK Book documents an output list, which HTK 3.4.1 does not accept.
        if self._scanner.has_optional_argument():
            write_hmm_list(self._scanner.read_string(), hmm_list)

    @_register_command("PS")
    def _resize_mixtures_by_occupancy(self) -> None:
        average_size = self._scanner.read_float()
        power = self._scanner.read_float()
        step_count = self._scanner.read_integer() if self._scanner.has_optional_argument() else 1
        self._require_statistics()
        if not (1 <= average_size <= MAX_MIXTURES and 0 <= power <= 1 and step_count):
            raise HtkavError(
                f"PS requires a size from 1 to {MAX_MIXTURES}, a power from 0 to 1 and at least "
                f"1 step, but got {average_size:g}, {power:g} and {step_count}",
                2632,
            )
        mixtures.resize_by_occupancy(
            self._models, self._occupancies, average_size, power, step_count
        )

    @_register_command("CO")
    def _compact_models(self) -> None:
        write_hmm_list(self._scanner.read_string(), tying.compact_models(self._models))

    @_register_command("SS", "SU")
    def _split_streams(self) -> None:
        stream_count = self._scanner.read_integer()
        kind = self._models.kind or Kind("USER")
        if self._command == "SU":
            widths = [self._scanner.read_integer() for _ in range(stream_count)]
        else:
            stream_columns = get_standard_streams(kind, sum(self._models.widths), stream_count)
            widths = [len(columns) for columns in stream_columns or []]
        if not widths:
            raise HtkavError(f"{kind} has no standard split into {stream_count} streams", 2640)
        reshaping.split_streams(self._models, widths)

    @_register_command("SW")
    def _set_stream_width(self) -> None:
        stream_index = self._scanner.read_integer() - 1
        reshaping.set_stream_width(self._models, stream_index, self._scanner.read_integer())

    @_register_command("SK")
    def _set_kind(self) -> None:
        self._models.kind = Kind.parse(self._scanner.read_string())

    @_register_command("RN")
    def _rename_model_set(self) -> None:
        self._models.set_id = self._scanner.read_string()

    @_register_command("RM")
    def _subtract_mean(self) -> None:
        path = self._scanner.read_string()
        reference = read_models(path)
        if not reference.get_hmms() or reference.widths != self._models.widths:
            message = f"{path}: defines no model with the stream widths {self._models.widths}"
            raise HtkavError(message, 2630)
        offsets = [
            mixture.get_active_components()[0][1].mean.values
            for mixture in reference.get_hmms()[0].states[0].streams
        ]
        stream_by_mean = {gaussian.mean: stream for stream, gaussian in self._models.gaussians()}
        for mean, stream_index in stream_by_mean.items():
            mean.values = mean.values - offsets[stream_index]

    @_register_command("FA", "FV")
    def _set_variance_floors(self) -> None:
        if self._command == "FA":
            self._require_statistics()
            scale = self._scanner.read_float()
            variances = reshaping.average_variances(self._models, self._occupancies)
            floors = [scale * variance for variance in variances]
        else:
            path = self._scanner.read_string()
            widths = self._models.widths
            stream_floors = map(read_models(path).get_variance_floor, range(len(widths)))
            floors = [floor for floor in stream_floors if floor is not None]
            if tuple(map(len, floors)) != widths:
                message = f"{path}: must define one varFloor per stream, with the widths {widths}"
                raise HtkavError(message, 2630)
        reshaping.set_floors(self._models, floors)
        if self._invocation.config.get_boolean("APPLYVFLOOR", True):
            reshaping.apply_floors(self._models)

    @_register_command("LS")
    def _load_statistics(self) -> None:
        path = self._scanner.read_string()
        for name, (_, occupancies) in read_occupancies(path).items():
            hmm = self._models.logical.get(name) or self._models.macros.get(("h", name))
            states = getattr(hmm, "states", ())
            if len(states) != len(occupancies):
                raise HtkavError(f'{path}: no model "{name}" has {len(occupancies)} states', 7251)
            self._occupancies.update(zip(states, occupancies, strict=True))

    @_register_command("RO")
    def _set_outlier_threshold(self) -> None:
        self._min_occupancy = self._scanner.read_float()
        if self._scanner.has_optional_argument():
            self._load_statistics()
        self._require_statistics()

    @_register_command("NC", "TC")
    def _cluster_states(self) -> None:
        limit = self._scanner.read_float()
        macro_prefix = self._scanner.read_string()
        if not (items := self._read_items("s")):
            return
        states = [item.get() for item in items]
        clusters = cluster_states(
            states,
            [self._occupancies.get(state, 0.0) for state in states],
            count=max(int(limit), 1) if self._command == "NC" else 1,
            threshold=np.inf if self._command == "NC" else limit,
            occupancy_floor=self._min_occupancy,
        )
        for cluster_number, indices in enumerate(clusters, 1):
            members = [items[index] for index in indices]
            tying.tie_items(self._models, f"{macro_prefix}{cluster_number}", members)

    @_register_command("QS")
    def _define_question(self) -> None:
        name = self._scanner.read_string()
        patterns = parse_patterns(self._scanner.read_braced_list())
        if name in self._questions:
            raise HtkavError(f'the question "{name}" is defined twice', 2661)
        if self._name_index.match_patterns(patterns).any():
            self._questions[name] = patterns[::-1]
        else:
            message = f"QuestionCommand: No items for question {name}"
            self._invocation.write_htk_warning(2631, message)

    @_register_command("TB")
    def _build_decision_tree(self) -> None:
        threshold = self._scanner.read_float()
        macro_prefix = self._scanner.read_string()
        items = self._read_items("s")
        self._require_statistics()
        if not items:
            return
        for name in self._questions.keys() - self._question_masks.keys():
            self._question_masks[name] = self._name_index.match_patterns(self._questions[name])
        model_indices = np.array([self._name_index.find(item.model)[0] for item in items])
        answers = {name: self._question_masks[name][model_indices] for name in self._questions}
        tree_config = TreeClusteringConfig(
            threshold,
            self._min_occupancy,
            self._invocation.config.get_boolean("TREEMERGE", True),
            self._invocation.config.get_boolean("USELEAFSTATS", True),
        )
        self._trees.append(
            build_tree(self._models, macro_prefix, items, answers, self._occupancies, tree_config)
        )

    @_register_command("ST")
    def _save_trees(self) -> None:
        write_trees(self._scanner.read_string(), self._questions, self._trees)

    @_register_command("LT")
    def _load_trees(self) -> None:
        questions, trees = read_trees(self._scanner.read_string())
        self._questions |= questions
        self._trees += trees
        self._question_masks = {}

    @_register_command("AU")
    def _add_unseen_models(self) -> None:
        names = list(read_hmm_list(self._scanner.read_string()))
        add_unseen_models(self._models, names, self._questions, self._trees)

    @_register_command("RC")
    def _build_regression_tree(self) -> None:
        leaf_count = self._scanner.read_integer()
        name = self._scanner.read_string()
        self._require_statistics()
        non_speech_items = self._read_items() if self._scanner.has_optional_argument() else []
        non_speech_gaussians = {
            gaussian
            for part in (item.get() for item in non_speech_items)
            for gaussian in getattr(part, "components", [part])
        }
        tree, base_classes = build_regression_tree(
            self._models, self._occupancies, leaf_count, f"{name}.base", non_speech_gaussians
        )
        output_directory = self._invocation.get_string("M")
        for key, macro in {("r", f"{name}.tree"): tree, ("b", tree.base): base_classes}.items():
            write_definitions(derive_path(key[1], output_directory), {key: macro})

    @_register_command("SH")
    def _print_models(self) -> None:
        for hmm in self._models.get_hmms():
            macro_names = [part.name or "-" for _, part in get_child_parts(hmm)]
            self._invocation.write_stdout(f"{hmm.name}: {' '.join(macro_names)}")

    @_register_command("TR")
    def _set_trace_level(self) -> None:
        self._scanner.read_integer()  # Ignored: no command writes trace output.
