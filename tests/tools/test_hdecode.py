"""HDecode and HLRescore on a small task with cross-word triphones."""

import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from support import create_file, read_mlf_words, run_tool_line, write_frames

from htkav.formats.kinds import Kind
from htkav.formats.labels import read_mlf
from htkav.formats.model_writer import write_models
from htkav.formats.models import Array, Gaussian, Hmm, Mixture, ModelSet, State
from htkav.formats.ngrams.arpa import write_arpa
from htkav.language.kneser_ney import estimate_kneser_ney

SPELLINGS = {"A": "a", "AB": "a b", "BAC": "b a c", "CABB": "c a b b", "CC": "c c"}
SENTENCES = [["AB", "CC", "BAC"], ["CABB", "A", "BAC", "AB"], ["A"]]
EXPECTED = {f"out/x{index}.rec": words for index, words in enumerate(SENTENCES)}
BOUNDARY_ENTRIES = "</s> [] sil\n<s> [] sil\n"
DECODE = "HDecode -H mmf -t 200.0 -s 3.0 -p -2.0 -l out -i rec -S scp"


@pytest.fixture(autouse=True)
def _write_task(_isolate_environment):
    rng = np.random.default_rng(0)
    centres = {phone: rng.normal(0, 3, (3, 4)) for phone in ("a", "b", "c", "sil")}
    models = ModelSet(Kind("USER"), (4,))
    matrix = np.diag([0, 0.6, 0.6, 0.6, 0]) + np.diag([1, 0.4, 0.4, 0.4], 1)
    names = {f"{left}-{p}+{right}": p for left, p, right in product(centres, "abc", centres)}
    for name, phone in (names | {"sil": "sil"}).items():
        means = rng.normal(centres[phone], 0.3)
        states = [State([Mixture([1.0], [Gaussian(Array(m), Array(np.ones(4)))])]) for m in means]
        for index, state in enumerate(states):
            models.define_macro("s", f"{name}_{index}", state)
        models.define_macro("h", name, Hmm(states, Array(matrix)))
    for path, skip in (("mmf", 0.7), ("unskippable", 0.0)):
        pause = np.array([[0, 1 - skip, skip], [0, 0.5, 0.5], [0, 0, 0]])
        models.define_macro("h", "sp", Hmm(states[1:2], Array(pause)))
        write_models(path, models)
    create_file("list", "\n".join([*names, "sil", "sp", ""]))
    create_file("dict", BOUNDARY_ENTRIES + "".join(f"{w} {p}\n" for w, p in SPELLINGS.items()))
    variants = (
        f"{word} {rng.uniform(0.1, 1):.2f} {phones} {pause}\n"
        for (word, phones), pause in product(SPELLINGS.items(), ("", "sp", "sil"))
    )
    create_file("variants", BOUNDARY_ENTRIES + "".join(variants))
    write_arpa("lm", estimate_kneser_ney(SENTENCES[:2]))
    for index, words in enumerate(SENTENCES):
        spoken = [SPELLINGS[word] + (" sil" if word == "CC" else "") for word in words]
        means = np.vstack([centres[phone] for phone in " ".join(["sil", *spoken, "sil"]).split()])
        write_frames(f"x{index}.usr", rng.normal(np.repeat(means, 2, axis=0), 0.7))
    create_file("scp", "x0.usr\nx1.usr\nx2.usr\n")
    create_file("lattices", "x0.lat\nx1.lat\nx2.lat\n")
    create_file("words.conf", 'STARTWORD = "<s>"\nENDWORD = "</s>"\n')
    Path("out").mkdir()


def read_labels(path="rec"):
    labels = [label for entry in read_mlf(path) for label in entry.alternatives[0]]
    return [label[:3] for label in labels], [label.score for label in labels]


def assert_same_labels(actual, expected):
    assert actual[0] == expected[0]
    assert actual[1] == pytest.approx(expected[1], abs=0.02)


@pytest.mark.parametrize(
    "options",
    ["-w lm dict", "-w lm -a 0.5 -o C dict", "-w lm -r 2.0 -u 500 -v 90.0 -n 8 variants"],
)
def test_labels_match_real_hdecode(real_htk, options):
    if not (real_htk / "HDecode").exists():
        pytest.skip("needs HDecode in HTK_BIN")
    command = f"{DECODE} {options} list".replace("mmf", "unskippable" if "-r" in options else "mmf")
    subprocess.run(f"{real_htk}/{command}".split(), check=True, capture_output=True)
    expected = read_labels()
    run_tool_line(command)
    assert_same_labels(read_labels(), expected)


def test_labels_match_real_hlrescore(real_htk):
    if not (real_htk / "HLRescore").exists():
        pytest.skip("needs HLRescore in HTK_BIN")
    run_tool_line(f"{DECODE} -w lm -r 1.0 -z lat variants list")
    write_arpa("other", estimate_kneser_ney(SENTENCES[1:], SPELLINGS))
    create_file("lm.conf", 'STARTLMWORD = "<s>"\nENDLMWORD = "</s>"\n')
    for options in ("-s 40.0 -p 9.0 -a 0.5 -r 2.0", "-n other -t 80.0 -d -s 9.0"):
        command = f"HLRescore -C words.conf -C lm.conf -f -i rec -L out -S lattices {options}"
        subprocess.run(f"{real_htk}/{command} variants".split(), check=True, capture_output=True)
        expected = read_labels()
        run_tool_line(f"{command} variants")
        assert_same_labels(read_labels(), expected)


def test_lattices_reproduce_the_labels_in_hlrescore_and_hdecode():
    """The Book's sequence of commands, with its filters."""
    create_file(
        "conf",
        "HLANGMODFILTER = 'cat $.copy'\nHNETFILTER = 'gunzip -c $.gz'\n"
        "HNETOFILTER = 'gzip -c > $.gz'\nRAWMITFORMAT = T\n",
    )
    Path("lm").rename("lm.copy")
    run_tool_line(f"{DECODE} -C conf -w lm -z lat dict list")
    assert read_mlf_words("rec") == EXPECTED
    expected = read_labels()
    rescore = "HLRescore -C conf -L out -l out -S lattices -s 3.0 -p -2.0"
    run_tool_line(f"{rescore} -n lm -f -i rec dict")
    assert_same_labels(read_labels(), expected)
    run_tool_line(f"{rescore} -t 60.0 1000.0 -m f -w dict")
    run_tool_line(f"{DECODE} -C conf -w -L out dict list")
    assert_same_labels(read_labels(), expected)


def test_input_transform_is_applied_as_in_hvite():
    create_file("global", '~b "global" <MMFIDMASK> * <PARAMETERS> MIXBASE <NUMCLASSES> 1\n'
                "<CLASS> 1 {*.state[2-4].mix[1]}\n")  # fmt: skip
    create_file(
        "x.cmllr",
        '~a "x.cmllr" <ADAPTKIND> BASE <BASECLASS> ~b "global" <XFORMSET> <XFORMKIND> CMLLR\n'
        "<NUMXFORMS> 1 <LINXFORM> 1 <VECSIZE> 4 <OFFSET> <BIAS> 4 0.2 0 0 -0.3 <BLOCKINFO> 1 4\n"
        "<BLOCK> 1 <XFORM> 4 4 1.1 0 0 0 0 0.9 0 0 0 0 1 0.1 0 0 0 1.2\n"
        "<XFORMWGTSET> <CLASSXFORM> 1 1\n",
    )
    options = "-J . cmllr -h %?.usr -p 0.0 -s 0.0"
    run_tool_line(f"{DECODE} -w lm -m {options} dict list")
    adapted = read_labels()
    run_tool_line(f"{DECODE} -w lm {options} dict list")
    assert adapted[1] != pytest.approx(read_labels()[1], abs=0.5)
    create_file("cross.conf", "FORCECXTEXP = T\nALLOWXWRDEXP = T\n")
    create_file("a.mlf", '#!MLF!#\n"x2.lab"\n<s>\nA\n</s>\n.\n')
    run_tool_line(f"HVite -C cross.conf -H mmf -a -I a.mlf -k {options} -i rec dict list x2.usr")
    assert_same_labels([values[-1:] for values in adapted], read_labels())


def test_graph_file_is_reused_only_for_the_same_input():
    command = f"{DECODE} -C {create_file('conf', 'GRAPHFILE = graph')} -w lm dict list"
    run_tool_line(command)
    written = Path("graph").stat()
    run_tool_line(command)
    assert Path("graph").stat().st_ino == written.st_ino
    assert read_mlf_words("rec") == EXPECTED
    create_file("graph", Path("graph").read_bytes()[:-500])
    run_tool_line(command)
    assert Path("graph").stat().st_size == written.st_size
    create_file("dict", Path("dict").read_text().replace("CC c c", "CC [two] c c"))
    run_tool_line(command)
    assert read_mlf_words("rec")["out/x0.rec"] == ["AB", "two", "BAC"]


def test_too_short_a_file_has_an_empty_entry_and_a_warning():
    result = run_tool_line(f"{DECODE} -w lm dict list short.usr=x0.usr[0,4]")
    assert "short.usr has an empty transcription" in result.err
    assert read_mlf_words("rec") == EXPECTED | {"out/short.rec": []}


@pytest.mark.parametrize(
    ("path", "old", "new", "code", "message"),
    [
        ("dict", "<s> [] sil\n", "", 8251, 'dict: the sentence boundary "<s>" must be in'),
        ("lm", "</s>", "END", 8150, 'lm: lacks the sentence boundary "</s>"'),
        ("dict", "CC c c", "CC", 8230, 'dict: the word "CC" has a pronunciation without phones'),
        ("list", "a-b+b\n", "", 8231, 'needs the model "a-b+b"'),
    ],
)
def test_inconsistent_input_is_refused(path, old, new, code, message):
    create_file(path, Path(path).read_text().replace(old, new))
    assert message in run_tool_line(f"{DECODE} -w lm dict list", error=code).err


@pytest.mark.parametrize("command", ["HDecode -R a", "HDecode -E a", "HLRescore -wn a"])
def test_unsupported_options_are_refused_by_name(command):
    error = run_tool_line(f"{command} dict list", error=4019).err
    assert f"{command.split()[1]} (" in error
    assert "is not supported" in error
