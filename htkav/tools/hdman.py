"""HDMan: editing and merging dictionaries."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from htkav.errors import format_list
from htkav.formats.dictionary import format_entry, parse_dictionary
from htkav.formats.edit_script import read_edit_script
from htkav.formats.names import get_base_phone, quote_name
from htkav.formats.script import read_word_list
from htkav.language.dictionary_editor import ARITIES, DictionaryEditor, SourcedPronunciation
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.label_files import uses_octal_escapes
from htkav.tools.common.paths import derive_path, get_base_name
from htkav.tools.common.usage import Usage
from htkav.utils.files import encode_text, read_lines, resolve_path, write_lines

USAGE = Usage(
    "HDMan newDictionary sources...",
    1400,
    """
    -a s        Lines that start with a character of s are comments (#)
    -b s        The phone s is a word boundary
    -e s        Search for edit scripts in the directory s
    -g s        Edit script for the merged dictionary (global.ded)
    -h i i      Number of header lines to skip, and the number of the source that has them
    -i          Write output symbols
    -j          Write probabilities
    -l s        Write a log to the file s
    -m          Merge the pronunciations of all sources
    -n s        Write the phones to the file s
    -o          Write no dictionary
    -p s        In the log, check the phones against the list s
    -t          Write the source of each pronunciation
    -w s        Keep only the words in the list s
    """,
)

_Dictionary = dict[str, list[SourcedPronunciation]]


def _load_editor(
    invocation: ToolInvocation, script_path: str, *, required: bool = False
) -> DictionaryEditor:
    has_script = required or Path(resolve_path(script_path)).exists()
    script = read_edit_script(script_path, ARITIES, 1450) if has_script else []
    return DictionaryEditor(script, invocation.get_strings("b"))


def _read_source(
    invocation: ToolInvocation, source_number: int, vocabulary: set[str] | None
) -> _Dictionary:
    """Read and edit a source dictionary, keeping the words in `vocabulary` unless it is None."""
    path = invocation.arguments[source_number]
    comment_prefixes = tuple(invocation.get_string("a", "#"))
    editor = _load_editor(invocation, derive_path(path + ".ded", invocation.get_string("e")))
    header_line_count = sum(
        int(line_count)
        for line_count, number in invocation.get_occurrences("h")
        if int(number) == source_number
    )
    lines = [
        "" if index < header_line_count or line.startswith(comment_prefixes) else line
        for index, line in enumerate(read_lines(path, 1410))
    ]
    source_name = get_base_name(path)
    dictionary: _Dictionary = {}
    for word, entries in parse_dictionary(path, lines, raw=editor.raw).items():
        if vocabulary is None or editor.changes_spelling or word in vocabulary:
            edited_word, pronunciations = editor.edit(
                word, [SourcedPronunciation(entry, source_name) for entry in entries]
            )
            if pronunciations and (vocabulary is None or edited_word in vocabulary):
                dictionary.setdefault(edited_word, []).extend(pronunciations)
    return dictionary


def _apply_global_script(invocation: ToolInvocation, merged: _Dictionary) -> _Dictionary:
    """Edit the merged dictionary in sorted order, and remove duplicate pronunciations."""
    path = invocation.get_string("g") or derive_path("global.ded", invocation.get_string("e"))
    editor = _load_editor(invocation, path, required=invocation.has_option("g"))
    dictionary: _Dictionary = {}
    for word in sorted(merged, key=encode_text):
        edited_word, pronunciations = editor.edit(word, merged[word])
        for pronunciation in pronunciations:
            unique = dictionary.setdefault(edited_word, [])
            if all(pronunciation.entry.phones != other.entry.phones for other in unique):
                unique.append(pronunciation)
    return dictionary


def _select_new_phones(phones: Iterable[str]) -> Iterator[str]:
    """Yield `phones`, except a monophone that occurred earlier with a context, as HTK does."""
    base_phones = set()
    for phone in phones:
        if phone not in base_phones:
            yield phone
        base_phones.add(get_base_phone(phone))


def _format_count_table(title: str, counts: dict[str, int]) -> list[str]:
    rows = [
        f" {row_number:2}. {phone:<5} : {count:5}"
        for row_number, (phone, count) in enumerate(counts.items(), 1)
    ]
    return [title, "-" * 21, *rows] if rows else []


def _format_log(
    invocation: ToolInvocation,
    dictionary: _Dictionary,
    missing_words: list[str],
    phone_counts: Counter[str],
) -> list[str]:
    lines = ["Missing Words", "-" * 13, *missing_words, ""] if missing_words else []
    lines += ["Dictionary Usage Statistics", "-" * 27, "  Dictionary    WordsUsed  PronsUsed"]
    for source in map(get_base_name, invocation.arguments[1:]):
        counts = [
            sum(pronunciation.source == source for pronunciation in pronunciations)
            for pronunciations in dictionary.values()
        ]
        lines.append(f"{source:>12} {sum(map(bool, counts)):10} {sum(counts):10}")
    required_count = len(dictionary) + len(missing_words)
    lines += ["", f"{required_count} words required, {len(missing_words)} missing", ""]
    phone_list = read_word_list(invocation.get_string("p")) if invocation.has_option("p") else []
    defined_counts = {phone: phone_counts[phone] for phone in phone_list}
    new_counts = {phone: count for phone, count in phone_counts.items() if phone not in phone_list}
    lines += _format_count_table("Def Phone Usage Counts", defined_counts)
    lines += _format_count_table("New Phone Usage Counts", new_counts)
    return [*lines, "", f"Dictionary {invocation.arguments[0]} created"]


def run_command(invocation: ToolInvocation) -> None:
    """Edit each source dictionary, merge them, and edit the result."""
    word_list_path = invocation.get_string("w")
    vocabulary = set(read_word_list(word_list_path, 1410)) if invocation.has_option("w") else None
    merged: _Dictionary = {}
    for source_number in range(1, len(invocation.arguments)):
        for word, pronunciations in _read_source(invocation, source_number, vocabulary).items():
            if invocation.has_option("m") or word not in merged:
                merged.setdefault(word, []).extend(pronunciations)
    if missing_words := sorted((vocabulary or set()) - merged.keys(), key=encode_text):
        invocation.write_warning(
            f"no source defines these words of {word_list_path}: {format_list(missing_words)}"
        )
    dictionary = _apply_global_script(invocation, merged)

    octal = uses_octal_escapes(invocation)
    with_output, with_probability, with_source = map(invocation.has_option, "ijt")
    if not invocation.has_option("o"):
        lines = [
            format_entry(word, entry, output=with_output, probability=with_probability, octal=octal)
            + (f"   [{source}]" if with_source else "")
            for word, pronunciations in dictionary.items()
            for entry, source in pronunciations
        ]
        write_lines(invocation.arguments[0], lines, 1411)
    phone_counts = Counter(
        phone
        for pronunciations in dictionary.values()
        for entry, _ in pronunciations
        for phone in entry.phones
    )
    if invocation.has_option("n"):
        lines = [quote_name(phone, octal=octal) for phone in _select_new_phones(phone_counts)]
        write_lines(invocation.get_string("n"), lines, 1411)
    if invocation.has_option("l"):
        lines = _format_log(invocation, dictionary, missing_words, phone_counts)
        write_lines(invocation.get_string("l"), lines, 1411)
