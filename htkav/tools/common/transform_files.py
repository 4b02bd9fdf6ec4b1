"""Loading each speaker's adaptation transforms, according to -E, -J and -h."""

from functools import lru_cache
from pathlib import Path

from htkav.errors import HtkavError, prefix_errors
from htkav.formats.model_reader import read_models
from htkav.formats.transforms import MAX_PARENTS, BaseClasses, Transform
from htkav.hmm.adaptation.transforms import apply_transforms, get_base_classes
from htkav.hmm.packed import PackedModels
from htkav.hmm.topology import IntArray
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.paths import extract_speaker
from htkav.utils.files import resolve_path

TRANSFORM_OPTIONS = """
    -h s        Mask that extracts the speaker from a file name (*.%%%)
    -J s [s]    Search the directory s for transforms and classes; input transform extension
"""
_MASK_SETTINGS = {"J": "INXFORMMASK", "E": "PAXFORMMASK"}


class TransformFiles:
    """Searches the macros of -H, then the directories of -E and -J, then the working directory."""

    def __init__(self, invocation: ToolInvocation, packed: PackedModels) -> None:
        self._invocation = invocation
        self._packed = packed
        self._macros = packed.models.adaptation
        self._directories = [*invocation.get_strings("E"), *invocation.get_strings("J"), "."]
        self._class_indices: dict[str, IntArray] = {}
        self.get_adapted_models = lru_cache(maxsize=4)(self._adapt_models)

    def find_macro[Macro](self, type_code: str, name: str, macro_class: type[Macro]) -> Macro:
        """Return the macro `~type_code "name"`, loading the file `name` if it is not defined."""
        key = (type_code, name)
        if key not in self._macros:
            candidates = (Path(directory, name) for directory in self._directories)
            path = next((path for path in candidates if Path(resolve_path(path)).is_file()), None)
            file_macros = read_models(path).adaptation if path else {}
            matches = [macro for (code, _), macro in file_macros.items() if code == type_code]
            if not matches:
                directories = ", ".join(self._directories)
                raise HtkavError(
                    f'~{type_code} "{name}" is neither loaded nor a file in {directories}', 7035
                )
            self._macros |= file_macros | {key: file_macros.get(key, matches[0])}
        macro = self._macros[key]
        assert isinstance(macro, macro_class)
        return macro

    def get_class_indices(self, name: str) -> IntArray:
        """Return the base class of each mixture component, by the macro `~b "name"`."""
        if name not in self._class_indices:
            definition = self.find_macro("b", name, BaseClasses)
            with prefix_errors(name):
                self._class_indices[name] = get_base_classes(self._packed, definition)
        return self._class_indices[name]

    def get_transform_name(self, data_path: str, flag: str) -> str:
        """Return the name of a file's input (`flag` J), parent (E) or output (K) transform."""
        invocation = self._invocation
        configured_mask = invocation.config.get_string(_MASK_SETTINGS.get(flag, ""))
        mask = configured_mask or invocation.get_string("h", "*.%%%")
        speaker = extract_speaker(mask, data_path, 7035)
        extensions = [values[1] for values in invocation.get_occurrences(flag) if len(values) > 1]
        return f"{speaker}.{extensions[-1]}" if extensions else speaker

    def load_transform_chain(self, name: str) -> list[Transform]:
        """Return the transform `name`, preceded by its ancestors from the root down."""
        chain: list[Transform] = []
        current: Transform | str | None = name
        while current:
            if isinstance(current, str):
                current = self.find_macro("a", current, Transform)
            chain.insert(0, current)
            current = current.parent
            if len(chain) > MAX_PARENTS:
                reason = f"its chain of parent transforms is cyclic or longer than {MAX_PARENTS}"
                raise HtkavError(f"{name}: {reason}", 7035)
        return chain

    def _adapt_models(self, name: str | None) -> PackedModels:
        """Return the models with the transform `name` applied, or unadapted if it is None."""
        if name is None:
            return self._packed
        chain = [
            (transform, self.get_class_indices(transform.base))
            for transform in self.load_transform_chain(name)
        ]
        with prefix_errors(name):
            return apply_transforms(self._packed, chain)
