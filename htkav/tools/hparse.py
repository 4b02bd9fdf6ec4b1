"""HParse: compiling a grammar to a word network."""

from htkav.formats.grammar import read_grammar
from htkav.tools.common.invocation import ToolInvocation
from htkav.tools.common.network_files import write_network
from htkav.tools.common.usage import Usage

USAGE = Usage(
    "HParse grammar network",
    3100,
    """
    -l          Assign equal probabilities to the outgoing arcs of each node
    """,
    unsupported="""
    -b          binary lattices
    -c          the grammars of HTK 1.5
    -d s        the grammars of HTK 1.5
    """,
)


def run_command(invocation: ToolInvocation) -> None:
    """Compile the grammar, and write its network."""
    grammar_path, network_path = invocation.arguments
    is_weighted = invocation.has_option("l")
    network = read_grammar(grammar_path, weighted=is_weighted)
    write_network(invocation, network_path, network, decimals=2 if is_weighted else None)
