"""Generates docs/flags.md from the tools' option declarations: python tests/flag_table.py"""

import textwrap
from collections import Counter
from pathlib import Path

from htkav.language import dictionary_editor, label_editor
from htkav.tools import TOOL_NAMES, get_usage
from htkav.tools.common import settings
from htkav.tools.hhed import commands as hhed_commands

PAGE = Path(__file__).parents[1] / "docs/flags.md"
HEADER = """# Supported flags and settings

`tests/flag_table.py` generates this page. An argument is `s` (a string), `f` (a number) or `i` (an
integer), and brackets make it optional. Any other flag is an error."""
EDIT_COMMANDS = {
    "HDMan": dictionary_editor.ARITIES,
    "HHEd": hhed_commands.COMMANDS,
    "HLEd": label_editor.ARITIES,
}


def format_paragraph(title, names):
    return textwrap.fill(f"{title}: {', '.join(names)}.", 100)


def format_table(options):
    rows = (
        f"| `{f'-{flag} {option.argument_types}'.strip()}` | {option.description} |"
        for flag, option in options.items()
    )
    return "\n".join(["| Flag | Meaning |", "|---|---|", *rows])


def format_tool_section(usage, standard_options):
    options = usage.options
    standard_flags = [flag for flag in options if standard_options.get(flag) == options[flag]]
    blocks = [
        f"## {usage.tool}",
        format_paragraph("Standard flags", (f"`-{flag}`" for flag in standard_flags)),
    ]
    if tool_options := {flag: options[flag] for flag in options if flag not in standard_flags}:
        blocks.append(format_table(tool_options))
    if usage.tool in EDIT_COMMANDS:
        blocks.append(format_paragraph("Edit commands", sorted(EDIT_COMMANDS[usage.tool])))
    unsupported = [
        f"`-{flag}` ({option.description})" for flag, option in usage.unsupported.items()
    ]
    if usage.tool == "HHEd":
        unsupported += [
            f"{name} ({feature})" for name, feature in hhed_commands.UNSUPPORTED_COMMANDS.items()
        ]
    if unsupported:
        blocks.append(format_paragraph("Unsupported", unsupported))
    return blocks


def format_page():
    usages = list(map(get_usage, TOOL_NAMES))
    tool_counts = Counter(item for usage in usages for item in usage.options.items())
    standard_options = {
        flag: option
        for (flag, option), tool_count in sorted(tool_counts.items())
        if flag.isupper() and tool_count > 3
    }
    blocks = [HEADER, "## Standard flags", format_table(standard_options)]
    for usage in usages:
        blocks += format_tool_section(usage, standard_options)
    blocks += [
        "## Settings",
        format_paragraph("Implemented", sorted(settings.IMPLEMENTED)),
        format_paragraph("Ignored, as they affect no result", settings.IGNORED),
        format_paragraph("Unsupported, and an error if enabled", sorted(settings.UNSUPPORTED)),
    ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(format_page())
