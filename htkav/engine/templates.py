"""Rendering HTK's input files from Jinja templates, which a user's directory may override."""

from collections.abc import Iterable
from functools import cached_property
from importlib.resources import files
from pathlib import Path

lazy from jinja2 import DictLoader, StrictUndefined, TemplateError
lazy from jinja2.sandbox import SandboxedEnvironment

from htkav.errors import HtkavError, suggest_name
from htkav.utils.files import read_utf8_lines


def _format_numbers(values: Iterable[float]) -> str:
    row = tuple(values)
    return " %e" * len(row) % row


class Templates:
    """The built-in templates, and those of the same names in `directory`.

    Attributes:
        sources: The text of each template, by its file name.
        paths: The user's files.
    """

    def __init__(self, directory: Path | None = None) -> None:
        built_in = (
            file for file in files("htkav.templates").iterdir() if file.name.endswith(".j2")
        )
        self.sources = {file.name: file.read_text() for file in built_in}
        self.paths = sorted(directory.glob("[!.]*.j2")) if directory else []
        self._origins = {name: name for name in self.sources}
        if directory and not self.paths:
            raise HtkavError(f"{directory}: is not a directory of templates (*.j2)")
        for path in self.paths:
            if path.name not in self.sources:
                hint = suggest_name(path.name, self.sources)
                raise HtkavError(f"{path}: there is no template of this name to override{hint}")
            self.sources[path.name] = "\n".join(read_utf8_lines(path))
            self._origins[path.name] = str(path)

    def __getstate__(self) -> dict[str, object]:
        """Leave out the compiled templates, which cannot be sent to a cluster."""
        return {name: value for name, value in vars(self).items() if name != "_environment"}

    @cached_property
    def _environment(self) -> SandboxedEnvironment:
        environment = SandboxedEnvironment(
            loader=DictLoader(self.sources),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters["numbers"] = _format_numbers
        return environment

    def render(self, template: str, /, **values: object) -> str:
        """Return the text of `TEMPLATE.j2` with the variables `values`."""
        try:
            return self._environment.get_template(f"{template}.j2").render(values) + "\n"
        except (TemplateError, TypeError, ValueError, ArithmeticError) as error:
            line = f" line {line_number}" if (line_number := getattr(error, "lineno", 0)) else ""
            raise HtkavError(f"{self._origins[f'{template}.j2']}{line}: {error}") from None
