"""Loading a tool's model files, and saving each macro to the file that defined it."""

from collections.abc import Iterable
from pathlib import Path

from htkav.errors import HtkavError
from htkav.formats.model_reader import load_macros
from htkav.formats.model_writer import write_models
from htkav.formats.models import Hmm, MacroKey, ModelSet, Part
from htkav.formats.script import read_hmm_list
from htkav.hmm.editing.tying import find_used_parts, set_models
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.paths import derive_path, get_base_name, get_stem
from htkav.utils.files import resolve_path


class ModelFiles:
    """The master macro files (MMFs) of -H, and one file per listed HMM that they do not define."""

    def __init__(self, invocation: ToolInvocation) -> None:
        self._invocation = invocation
        self._config = invocation.config.get_view(invocation.tool, "HMODEL")
        self._output_directory = invocation.get_string("M")
        if self._output_directory and not Path(resolve_path(self._output_directory)).is_dir():
            raise HtkavError(f"{self._output_directory}: the directory of -M does not exist", 7011)
        self.models = ModelSet()
        # Both map a file's path to the keys of the macros that it defines.
        self._mmfs = {path: load_macros(path, self.models) for path in invocation.get_strings("H")}
        self._hmm_files: dict[str, list[MacroKey]] = {}
        self._unlisted_macros: dict[MacroKey, Part] = {}

    def _load_hmm(self, name: str, path: str) -> Hmm:
        """Return the HMM `name`, loading it from `path` if no MMF defines it."""
        macros = self.models.macros
        if ("h", name) not in macros:
            if not Path(resolve_path(path)).is_file():
                searched = f"in {', '.join(self._mmfs)}, nor " if self._mmfs else ""
                raise HtkavError(f'the model "{name}" is not {searched}in a file {path}', 5010)
            keys = load_macros(path, self.models)
            hmm_keys = [key for key in keys if key[0] == "h"]
            if len(hmm_keys) != 1:
                raise HtkavError(f"{path}: defines {len(hmm_keys)} models, expected 1", 7030)
            self.models.define_macro("h", name, macros.pop(hmm_keys[0]))
            self._hmm_files[path] = [("h", name) if key in hmm_keys else key for key in keys]
        hmm = macros["h", name]
        assert isinstance(hmm, Hmm)
        return hmm

    def _select_models(self, logical_hmms: dict[str, Hmm]) -> ModelSet:
        loaded_macros = self.models.macros
        set_models(self.models, logical_hmms)
        self._unlisted_macros = {
            key: part for key, part in loaded_macros.items() if key not in self.models.macros
        }
        return self.models

    def load_hmm_list(self, path: str) -> ModelSet:
        """Load the models of the HMM list `path`. -d and -x locate those outside the MMFs."""
        if not (physical_names := read_hmm_list(path)):
            raise HtkavError(f"{path}: lists no models", 7060)
        directory = self._invocation.get_string("d")
        extension = self._invocation.get_string("x")
        prefix = f"{directory}/" if directory else ""
        suffix = f".{extension}" if extension else ""
        physical_hmms = {
            name: self._load_hmm(name, prefix + name + suffix)
            for name in dict.fromkeys(physical_names.values())
        }
        return self._select_models(
            {logical: physical_hmms[physical] for logical, physical in physical_names.items()}
        )

    def load_single_hmm(self, path: str) -> ModelSet:
        """Load the HMM that `path` names. It is saved under the stem of `path`."""
        hmm = self._load_hmm(get_stem(path), path)
        self._hmm_files = {hmm.name: self._hmm_files[path]} if self._hmm_files else {}
        return self._select_models({hmm.name: hmm})

    def rename_hmm(self, path: str) -> None:
        """Rename the single loaded HMM and its file to `path`."""
        (hmm,) = self.models.get_hmms()
        old_key = ("h", hmm.name)
        hmm.name = get_base_name(path)
        set_models(self.models, {hmm.name: hmm})
        for keys in (*self._mmfs.values(), *self._hmm_files.values()):
            keys[:] = [("h", hmm.name) if key == old_key else key for key in keys]
        self._hmm_files = {path: next(iter(self._hmm_files.values()))} if self._hmm_files else {}

    def write_macros(self, path: str, keys: Iterable[MacroKey] | None = None) -> None:
        """Write the macros with `keys`, or all macros, to `path`."""
        binary = self._invocation.has_option("B") or self._config.get_boolean("SAVEBINARY")
        save_options = self._config.get_boolean("SAVEGLOBOPTS", True)
        write_models(path, self.models, binary=binary, only=keys, options=save_options)

    def save_files(self, extension: str = "") -> None:
        """Write each file to the directory of -M, or else in place with its unlisted models.

        `extension` replaces that of the single-HMM files.
        """
        listed_macros = self.models.macros
        self.models.macros = self._unlisted_macros | listed_macros
        keys_by_target: dict[str, list[MacroKey]] = {}
        for path, keys in (self._mmfs | self._hmm_files).items():
            new_extension = extension if path in self._hmm_files else ""
            target = derive_path(path, self._output_directory, new_extension)
            if target in keys_by_target:
                raise HtkavError(f"{target}: is the output path of two model files", 7011)
            in_place = Path(resolve_path(target)).resolve() == Path(resolve_path(path)).resolve()
            keys_by_target[target] = [
                key for key in keys if in_place or key in listed_macros or key[0] != "h"
            ]
        for target, keys in keys_by_target.items():
            self.write_macros(target, keys)

    def discard_unlisted_macros(self) -> None:
        """Discard the macros that the HMM list does not use, as editing may invalidate them."""
        self._unlisted_macros = {}

    def save_model_set(self) -> None:
        """Save all files, first assigning a file to each macro that no MMF defines."""
        self._hmm_files = {}
        macros = self.models.macros
        assigned_keys = {key for keys in self._mmfs.values() for key in keys}
        if self._config.get_boolean("KEEPDISTINCT"):
            self._hmm_files = {
                key[1]: [key] for key in macros if key[0] == "h" and key not in assigned_keys
            }
            assigned_keys |= {keys[0] for keys in self._hmm_files.values()}
        orphan_keys = [key for key in macros if key not in assigned_keys]
        if orphan_keys and not self._mmfs:
            self._mmfs[get_base_name(self._config.get_string("ORPHANMACFILE", "newMacros"))] = []
        for file_number, keys in enumerate(self._mmfs.values(), 1):
            if file_number < len(self._mmfs):  # A macro must be defined before its first use.
                used_parts = find_used_parts(macros[key] for key in keys if key in macros)
                keys += [key for key in orphan_keys if macros[key] in used_parts]
                orphan_keys = [key for key in orphan_keys if macros[key] not in used_parts]
            else:
                keys += orphan_keys
        self.save_files(self._invocation.get_string("o"))
