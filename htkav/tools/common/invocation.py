"""One invocation of a tool: its options, arguments, configuration and output streams."""

from collections.abc import Sequence
from typing import TextIO

from htkav.formats.config import read_config
from htkav.formats.script import read_script
from htkav.tools.common.settings import check_settings
from htkav.tools.common.usage import Usage
from htkav.version import __version__


class ToolInvocation:
    """A parsed command line. If an option is repeated, its last occurrence takes precedence.

    Attributes:
        arguments: Positional arguments, followed by those from the script files of -S.
        config: Settings from HCONFIG and -C, as visible to this tool.
        is_tracing: Whether bit 0 of -T or TRACE is set.
    """

    def __init__(
        self,
        usage: Usage,
        command: Sequence[str],
        stdout: TextIO,
        stderr: TextIO,
        default_config_path: str,
    ) -> None:
        self.usage = usage
        self.tool = usage.tool
        self._stdout = stdout
        self._stderr = stderr
        if "-A" in command:
            self.write_stdout(" ".join(command) + " ")
        options, self.arguments = usage.parse_arguments(command[1:])
        self._options: dict[str, list[list[str]]] = {}
        for flag, values in options:
            self._options.setdefault(flag, []).append(values)
        for script_path in self.get_strings("S"):
            self.arguments += read_script(script_path)
        if self.has_option("V"):
            self.write_stdout(
                f"\nHTK Version Information\n{self.tool} of htkav {__version__}, as 3.4.1\n"
            )
        default_paths = [default_config_path] if default_config_path else []
        self.config = read_config(*default_paths, *self.get_strings("C")).get_view(self.tool)
        self.display_settings()
        for warning in check_settings(self.config):
            self.write_warning(warning)
        self.is_tracing = bool(self.get_integer("T", self.config.get_integer("TRACE")) & 1)

    def check_argument_count(self) -> None:
        """Raise a usage error if the number of arguments does not match the synopsis."""
        operands = self.usage.operands
        required = [name for name in operands if not name.startswith("[")]
        if missing := required[len(self.arguments) :]:
            raise self.usage.create_error(f"the argument {missing[0].rstrip('.')} is missing")
        if len(self.arguments) > len(operands) and "..." not in operands[-1]:
            raise self.usage.create_error(f'unexpected argument "{self.arguments[len(operands)]}"')

    def display_settings(self) -> None:
        """Print the configuration if -D is set."""
        if not self.has_option("D"):
            return
        if not (settings := list(self.config.settings.values())):
            self.write_stdout("\nNo HTK Configuration Parameters Set\n")
            return
        self.write_stdout(f"\nHTK Configuration Parameters[{len(settings)}]")
        self.write_stdout(f"  {'Module/Tool':<14}  {'Parameter':<14}  {'Value':>16}")
        for module, name, value, _ in reversed(settings):
            self.write_stdout(f"  {module:<14}  {name:<14}  {value:>16}")
        self.write_stdout("")

    def has_option(self, flag: str) -> bool:
        """Return whether `flag`, a letter without its hyphen, is on the command line."""
        return flag in self._options

    def get_occurrences(self, flag: str) -> list[list[str]]:
        """Return the values of each occurrence of `flag`."""
        return self._options.get(flag, [])

    def get_strings(self, flag: str) -> list[str]:
        """Return the first value of each occurrence of `flag`."""
        return [values[0] for values in self.get_occurrences(flag)]

    def get_values(self, flag: str) -> list[str]:
        """Return the values of the last occurrence of `flag`, or an empty list."""
        return self._options[flag][-1] if flag in self._options else []

    def get_string(self, flag: str, default: str = "") -> str:
        """Return the first value of `flag`, or `default`."""
        values = self.get_values(flag)
        return values[0] if values else default

    def get_float(self, flag: str, default: float = 0.0) -> float:
        """Return the first value of `flag` as a float, or `default`."""
        return float(self.get_string(flag) or default)

    def get_integer(self, flag: str, default: int = 0) -> int:
        """Return the first value of `flag` as an integer, or `default`."""
        return int(self.get_string(flag) or default)

    def write_stdout(self, line: str) -> None:
        """Write `line` and a newline to standard output."""
        self._stdout.write(line + "\n")

    def write_trace(self, line: str) -> None:
        """Write `line` to standard output if tracing is enabled."""
        if self.is_tracing:
            self.write_stdout(line)

    def write_htk_warning(self, code: int, message: str) -> None:
        """Write one of HTK's numbered warnings, which go to standard output."""
        self.write_stdout(f" WARNING [-{code}]  {message} in {self.tool}")

    def write_warning(self, message: str) -> None:
        """Write a warning that HTK lacks to standard error, outside what scripts parse."""
        self._stderr.write(f"{self.tool}: warning: {message}\n")
