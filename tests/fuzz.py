"""Our parsers, each with a sample input. A parser may reject input, but only with an HtkavError.

With atheris installed, `python tests/fuzz.py NAME -max_total_time=120` fuzzes one of them.
"""

import contextlib
import io
import os
import struct
import sys
import tempfile
from pathlib import Path

if FUZZING := __name__ == "__main__":
    import atheris

with atheris.instrument_imports(include=["htkav"]) if FUZZING else contextlib.nullcontext():
    from htkav.corpus.dictionaries import read_pronunciations
    from htkav.corpus.transcripts import read_label_file
    from htkav.errors import HtkavError
    from htkav.formats import bigram, config, dictionary, grammar, labels, lattice, trees
    from htkav.formats.model_reader import read_models
    from htkav.formats.parameters import read_parameters
    from htkav.formats.score_tables import read_scores
    from htkav.formats.textgrid import read_textgrid
    from htkav.tools import run_tool

MODEL = (
    b'~o <VECSIZE> 2 <USER>\n~v "v" <VARIANCE> 2 1 1\n~h "a" <BEGINHMM> <NUMSTATES> 3 <STATE> 2\n'
    b'<NUMMIXES> 2 <MIXTURE> 1 0.5 <MEAN> 2 0 1 ~v "v" <MIXTURE> 2 0.5 <MEAN> 2 1.000000e+00 1 ~v "v"\n'
    b"<TRANSP> 3 0 1 0 0 .5 .5 0 0 0 <ENDHMM>\n"
    b'~s "s" <NUMMIXES> 1 <MIXTURE> 1 1 <MEAN> 2\n0 1 <VARIANCE> 2\n1 1 <GCONST> 1\n'
)
TRANSFORM = (
    b'~b "b" <MMFIDMASK> * <PARAMETERS> MIXBASE <NUMCLASSES> 1 <CLASS> 1 {*.state[2].mix}\n'
    b'~r "r" <BASECLASS> ~b "b" <TNODE> 1 1 1\n~a "a" <ADAPTKIND> BASE <BASECLASS> ~b "b" <XFORMSET>\n'
    b"<XFORMKIND> CMLLR <NUMXFORMS> 1 <LINXFORM> 1 <VECSIZE> 1 <OFFSET> <BIAS> 1 0 <BLOCKINFO> 1 1\n"
    b"<BLOCK> 1 <XFORM> 1 1 1 <XFORMWGTSET> <CLASSXFORM> 1 1\n"
)


def edit_models(path):
    Path("mmf").write_bytes(MODEL)
    Path("list").write_text("a\n")
    if any(command in path.read_bytes() for command in (b"CO", b"ST", b"MT", b"RC")):
        return  # These commands write files.
    errors = io.StringIO()
    if run_tool(["HHEd", "-H", "mmf", "-w", "new", str(path), "list"], io.StringIO(), errors):
        raise HtkavError(errors.getvalue())


PARSERS = {
    "parameters": (read_parameters, struct.pack(">iihH2f", 2, 100000, 4, 9, 1, 2)),
    "models": (read_models, MODEL),
    "transforms": (read_models, TRANSFORM),
    "mlf": (labels.read_mlf, b'#!MLF!#\n"*/a.lab"\n0 10 \\141 -1.5 W\n///\n"b c"\n.\n"*" -> "x"\n'),
    "transcript": (read_label_file, b"0 0.5 a\n0.5 1e1 b\n"),
    "dictionary": (dictionary.read_dictionary, b"A [a] 0.5 x y\n'em e m\n"),
    "user-dictionary": (read_pronunciations, b"; c\none 0.9 0.1 2.1 1.1 w r\\\ntwo(2) [2] t\n"),
    "lattice": (
        lattice.read_lattice,
        b"SUBLAT=s\nN=1 L=0\nI=0 W=a\n.\nbase=10 N=2 L=1\nI=0 L=s\nI=1 t=1\nJ=0 S=0 E=1 l=-1 W=b\n",
    ),
    "grammar": (grammar.read_grammar, b"$a = x | y; /* c */ ( [$a] {z} <w> << x-y+x | x >> )"),
    "config": (
        lambda path: config.read_config(path).get_integer("B"),
        b'HPARM: A = "T" # c\nB = 010\n',
    ),
    "arpa": (bigram.read_bigram, b"\\data\\\n\\1-grams:\n-1 a -0.5\n\\2-grams:\n-1 a a\n\\end\\\n"),
    "matrix": (bigram.read_matrix, b"a 0.5*2\nb 0 1\n"),
    "textgrid": (
        read_textgrid,
        b'"ooTextFile"\n"TextGrid"\n0\n1\n<exists>\n1\n"IntervalTier"\n"w"\n0\n1\n1\n0\n1\n"a"',
    ),
    "trees": (trees.read_trees, b'QS \'q\' { "a-*" }\n\na[2]\n{\n 0 \'q\' "x" "y"\n}\n'),
    "table": (read_scores, b"id,label,score\nu,a,-1.5\n"),
    "hed": (
        edit_models,
        b'MU 3 {a.state[2].mix}\nAT 1 3 0.2 {*.transP}\nTI "tied" {(a).state[2-3]}\nSU 2 1 1\n',
    ),
}


def try_parse(name, data):
    """Return whether the parser `name` accepts `data`."""
    (path := Path("sample.lab")).write_bytes(data)
    with contextlib.suppress(HtkavError):
        PARSERS[name][0](path)
        return True
    return False


if FUZZING:
    parser_name = sys.argv.pop(1)
    artifact_directory = Path.cwd()
    os.chdir(tempfile.mkdtemp())
    Path("corpus").mkdir()
    Path("corpus/seed").write_bytes(PARSERS[parser_name][1])
    options = ["-timeout=10", f"-artifact_prefix={artifact_directory}/{parser_name}-", "corpus"]
    atheris.Setup([*sys.argv, *options], lambda data: try_parse(parser_name, data))
    atheris.Fuzz()
