"""The layout of `--help`. It is plain text, as importing Rich would double its time."""

from collections import defaultdict
from typing import Any

from typer.core import TyperArgument, TyperCommand


class GroupedHelpCommand(TyperCommand):
    """A command whose help groups options by topic, and names arguments by their metavars."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [p for p in self.params if isinstance(p, TyperArgument)]
        return ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = defaultdict(list, Arguments=[], Options=[])
        for parameter in self.get_params(ctx):
            name, help_text = parameter.get_help_record(ctx) or ("", "")
            if isinstance(parameter, TyperArgument):
                sections["Arguments"].append((str(parameter.metavar), help_text))
            else:
                title = getattr(parameter, "rich_help_panel", None) or "Options"
                sections[title].append((name, help_text))
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
