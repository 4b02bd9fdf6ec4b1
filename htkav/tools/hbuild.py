"""HBuild: converting a word list or a bigram to a word network."""

from collections.abc import Iterable

from htkav.errors import HtkavError, format_list
from htkav.formats.bigram import read_bigram, read_matrix
from htkav.formats.lattice import NULL, Lattice
from htkav.formats.script import read_word_list
from htkav.language.networks import build_back_off_network, build_matrix_network, build_word_loop
from htkav.tools.common.filters import read_filtered
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.network_files import get_filter, read_network, write_network
from htkav.tools.common.usage import Usage

USAGE = Usage(
    "HBuild wordList network",
    3000,
    """
    -m s        Build from the matrix bigram s
    -n s        Build from the ARPA back-off bigram s
    -s s s      Start and end words of the bigram (!ENTER !EXIT)
    -t s s      Start and end words to add around a word loop
    -u s        The unknown word (!NULL)
    -x s        Expand the sub-lattices of the network s
    -z          Omit the unknown word
    """,
    unsupported="""
    -b          binary lattices
    -w s        word-pair grammars
    """,
)


def _build_network(invocation: ToolInvocation, word_list_path: str) -> Lattice:
    words = read_word_list(word_list_path, 8010)

    def check_vocabulary(bigram_path: str, bigram_words: Iterable[str]) -> None:
        if missing := sorted(set(bigram_words) - {*words, NULL}):
            raise HtkavError(f"{bigram_path}: {word_list_path} lacks {format_list(missing)}", 3031)

    lm_filter = get_filter(invocation, "HLANGMODFILTER")
    start_word, end_word = invocation.get_values("s") or ("!ENTER", "!EXIT")
    if path := invocation.get_string("n"):
        bigram = read_filtered(lm_filter, path, read_bigram)
        if invocation.has_option("z"):
            bigram.unigrams.pop(invocation.get_string("u", NULL), None)
        check_vocabulary(path, bigram.unigrams)
        return build_back_off_network(bigram, start_word, end_word)
    if path := invocation.get_string("m"):
        rows = read_filtered(lm_filter, path, read_matrix)
        check_vocabulary(path, rows)
        return build_matrix_network(rows, start_word, end_word)
    if path := invocation.get_string("x"):
        return read_network(invocation, path)
    if not words:
        raise HtkavError(f"{word_list_path}: lists no words", 3030)
    return build_word_loop(words, *invocation.get_values("t"))


def run_command(invocation: ToolInvocation) -> None:
    """Write the network, which is a word loop unless -m, -n or -x is set."""
    word_list_path, network_path = invocation.arguments
    write_network(invocation, network_path, _build_network(invocation, word_list_path))
