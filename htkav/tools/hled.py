"""HLEd: editing label files."""

from collections.abc import Iterator

from htkav.errors import prefix_errors
from htkav.formats.dictionary import read_dictionary
from htkav.formats.edit_script import read_edit_script
from htkav.formats.labels import Transcription
from htkav.formats.names import quote_name
from htkav.language.label_editor import ARITIES, LabelEditor
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.label_files import LabelReader, LabelWriter, uses_octal_escapes
from htkav.tools.common.usage import Usage
from htkav.utils.files import write_lines

USAGE = Usage(
    "HLEd editScript labelFiles...",
    1200,
    """
    -b          Omit the label times
    -d s        Expand words with the dictionary s
    -g f        Minimum duration of a gap that FG fills (50000)
    -i s        Write the labels to the MLF s
    -l s        Write the labels to the directory s
    -m          Strip the contexts from labels before editing
    -n s        Write the names of the resulting labels to the file s
    """,
    standard_flags="GIPX",
)


def run_command(invocation: ToolInvocation) -> None:
    """Apply the edit script to every transcription."""
    script_path, *label_paths = invocation.arguments
    script = read_edit_script(script_path, ARITIES, 1230)
    dictionary = read_dictionary(invocation.get_string("d")) if invocation.has_option("d") else None
    editor = LabelEditor(script, dictionary, invocation.get_float("g", 50000))
    label_names: dict[str, None] = {}  # An ordered set.

    def edit_transcriptions() -> Iterator[tuple[str, Transcription]]:
        reader = LabelReader(invocation, strip_contexts=invocation.has_option("m"))
        for path, transcription in reader.read_transcriptions(label_paths):
            invocation.write_trace(f"Editing file: {path}")
            with prefix_errors(path):
                edited = editor.edit(transcription)
            if invocation.has_option("b"):
                edited = [
                    [label._replace(start=None, end=None) for label in labels] for labels in edited
                ]
            label_names.update({label.name: None for labels in edited for label in labels})
            yield path, edited

    writer = LabelWriter(invocation, invocation.get_string("X", "lab"))
    writer.write_transcriptions(edit_transcriptions())
    if invocation.has_option("n"):
        octal = uses_octal_escapes(invocation)
        lines = [quote_name(name, octal=octal) for name in label_names]
        write_lines(invocation.get_string("n"), lines, 1211)
    for (left, name, right), count in editor.match_counts.items():
        invocation.write_stdout(f"{count} occurrences of {name} in the context {left} _ {right}")
