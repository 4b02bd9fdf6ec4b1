"""Seeded random jobs for each tool.

A `create_*_job` function writes its input files to the working directory, and returns a `Job`.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from support import create_file, create_mlf, create_random_models, write_frames

from htkav.formats.kinds import Kind
from htkav.formats.model_writer import write_models
from htkav.formats.models import Array
from htkav.synthetic.corpus import generate_clip


class Job(NamedTuple):
    commands: list[str]
    output_patterns: list[str]  # Globs. N.log is the standard output of command N.


def sample_options(rng, options, probability=0.4, separator=" "):
    """Select each option with `probability`. A tuple contributes one of its alternatives."""
    selected = [option for option in options if rng.random() < probability]
    return separator.join(
        rng.choice(option) if isinstance(option, tuple) else option for option in selected
    )


def sample_sentence(rng, words, min_length=1, max_length=5):
    return " ".join(rng.choice(list(words), rng.integers(min_length, max_length + 1)))


def sample_frame(rng, state):
    gaussians = [rng.choice(mixture.components) for mixture in state.streams]
    return np.concatenate([rng.normal(gaussian.mean.values + 0.3, 1.2) for gaussian in gaussians])


def sample_grammar(rng, depth=0):
    if depth > 2 or rng.random() < 0.25 * depth:
        return rng.choice(list("ABCD"))
    operands = [sample_grammar(rng, depth + 1) for _ in range(rng.integers(1, 4))]
    template = rng.choice(["( {} )", "( {} )", "< {} >", "A [ {} ]", "{{ {} }} B"])
    return "( " + template.format(rng.choice([" ", " | "]).join(operands)) + " )"


def create_training_data(
    rng, stream_counts=(1, 3), component_counts=(1, 2, 3), file_count=12, dimension=4
):
    """Write `mmf`, `list`, `scp` and `mlf`: three phones, a tee model, and two speakers' data."""
    widths = {1: (dimension,), 2: (3, 1), 3: (2, 1, 1)}[rng.choice(stream_counts)]
    state_counts = {name: rng.integers(1, 4) for name in "abc"} | {"sp": 1}
    is_ergodic = rng.random() < 0.3
    component_count = rng.choice(component_counts)
    models = create_random_models(rng, state_counts, widths, component_count, ["sp"], is_ergodic)
    for _, gaussian in models.gaussians():
        gaussian.mean.values *= 3
    if len(widths) > 1:
        for state in models.get_states():
            state.weights = Array(rng.uniform(0.5, 1.5, len(widths)))
    write_models("mmf", models)
    create_file("list", "a\nb\nc\nsp\n")
    transcripts = {}
    for index in range(file_count):
        name = f"{'xy'[2 * index // file_count]}{index}"
        transcripts[name] = rng.choice(
            ["a b c sp a c b", "c b a sp c b a", "b c a sp b c sp a b c"]
        )
        hmms = [models.logical[label] for label in transcripts[name].split()]
        states = [state for hmm in hmms for state in hmm.states]
        frames = [sample_frame(rng, state) for state in states for _ in range(rng.integers(4, 12))]
        write_frames(f"{name}.usr", frames)
    create_file("scp", "".join(f"{name}.usr\n" for name in transcripts))
    create_mlf("mlf", transcripts)
    return models


def create_hcopy_job(rng):
    sample_rate = rng.choice([8000, 11025, 16000, 22050, 44100])
    samples = generate_clip(1, rng.integers(99)).samples[2000:10000]
    soundfile.write("a.wav", samples.astype(np.int16), sample_rate)
    base_kind = rng.choice(
        ["MFCC", "MFCC_0", "MFCC_E", "FBANK", "MELSPEC", "PLP_0", "PLP_E", "LPCEPSTRA_E"]
    )
    kind = base_kind + rng.choice(["", "_D", "_D_A", "_D_A_T"]) + rng.choice(["", "_Z"])
    settings = [
        ("NUMCHANS=16", "NUMCHANS=23"),
        "NUMCEPS=9",
        ("CEPLIFTER=0", "CEPLIFTER=15"),
        "PREEMCOEF=0.5",
        "USEHAMMING=F",
        "ZMEANSOURCE=T",
        "RAWENERGY=F",
        "ENORMALISE=F",
        "ESCALE=0.7",
        "SILFLOOR=30.0",
        "LOFREQ=150.0\nHIFREQ=3500.0",
        "DELTAWINDOW=3",
        "ACCWINDOW=1",
        "SIMPLEDIFFS=T",
        "DOUBLEFFT=T",
        "WINDOWSIZE=200000.0",
        "SAVECOMPRESSED=T",
        "SAVEWITHCRC=F",
        "CEPSCALE=2.0",
        "LPCORDER=14",
    ]
    use_power = "T" if "PLP" in base_kind or sample_rate < 12000 else "F"
    header = f"SOURCEFORMAT=WAV\nTARGETKIND={kind}\nTARGETRATE=100000.0\nUSEPOWER={use_power}\n"
    create_file("config", header + sample_options(rng, settings, 0.25, "\n") + "\n")
    options = sample_options(rng, ["-s 300000", "-e -200000"], 0.2)
    return Job([f"HCopy -C config {options} a.wav out/a"], ["out/a"])


def create_hcopy_labels_job(rng):
    write_frames("a.usr", rng.normal(size=(40, 2)))
    create_file("a.lab", "0 1000000 p\n1000000 1700000 q\n1700000 3000000 p\n3000000 4000000 r\n")
    selection = rng.choice(
        ["-x p", "-x p 2", "-n 2 2", "-n 2 3", "-n 2 -1", "-s 1200000 -e 3500000", ""]
    )
    sources = rng.choice(["a.usr", "a.usr + a.usr"])
    margin = sample_options(rng, ["-m 200000"])
    options = f"{selection} {margin if selection.startswith(('-x', '-n')) else ''}"
    return Job([f"HCopy {options} -l out {sources} out/b.usr"], ["out/b.usr", "out/b.lab"])


def create_hlist_job(rng):
    kind = Kind.parse(rng.choice(["MFCC_E_D_A", "MFCC_0_D", "USER", "PLP_0", "FBANK_D_A"]))
    write_frames("a", rng.normal(0, 9, (6, 4 * kind.block_count)), str(kind))
    streams = "-n 2" if kind.has_qualifier("D") and kind.energy_count else ""
    options = sample_options(rng, ["-h", "-t", "-o", "-s 2", "-e 4", "-i 5", ("-z", "-r"), streams])
    return Job([f"HList {options} a"], ["0.log"])


def create_herest_job(rng):
    create_training_data(rng)
    updates = ("-u mw", "-u tw", "-u mv", "-u vw", "-u pmw", "-u pmvw")
    options = sample_options(
        rng, [updates, "-v 1.3", "-w 10000", ("-m 1", "-m 14"), "-t 300 100 900"]
    )
    command = f"HERest {options} -s out/stats -H mmf -I mlf -S scp -M out list"
    return Job([command], ["out/mmf", "out/stats"])


def create_tied_herest_job(rng):
    create_training_data(rng, stream_counts=[1], component_counts=[2])
    ties = ["TI s {(a,b).state[2]}", "TI v {(c,sp).state[2].mix[1-2].cov}"]
    create_file("edit", sample_options(rng, ties, 0.8, "\n") + "\n")
    commands = ["HHEd -H mmf -w tied edit list", "HERest -H tied -I mlf -S scp -M out list"]
    return Job(commands, ["out/tied"])


def create_single_pass_job(rng):
    create_training_data(rng, stream_counts=[1])
    create_file("pairs", "".join(f"{name} {name}\n" for name in Path("scp").read_text().split()))
    create_file("config", "HPARM1: TARGETKIND = USER\nHPARM2: TARGETKIND = USER_Z\n")
    return Job(["HERest -r -C config -H mmf -I mlf -S pairs -M out list"], ["out/mmf"])


def create_isolated_job(rng):
    create_training_data(rng, component_counts=[1])
    state_count = rng.integers(1, 4)
    models = create_random_models(rng, {"p": state_count}, [(4,), (2, 1, 1)][rng.integers(2)])
    hmm_path = rng.choice(["p", "p.hmm"])
    write_models(hmm_path, models)
    update_options = sample_options(rng, [("-u mv", "-u tm"), "-v 1.2"])
    command = rng.choice(
        [
            f"HInit -i 3 {update_options} {sample_options(rng, ['-n', '-o q'])}",
            f"HRest -i 2 {update_options}",
            f"HCompV {sample_options(rng, ['-m', '-f 0.1', '-v 1.5', '-o q'])}",
        ]
    )
    return Job([f"{command} -S scp -M out {hmm_path}"], ["out/*"])


def create_hvite_job(rng):
    create_training_data(rng, stream_counts=(1, 2, 3), file_count=3)
    create_file("dict", "A 0.6 a b sp\nA 0.4 a c sp\nB [x] a b c\nC [] a c b sp\nD a b a c\n")
    create_file("grammar", sample_grammar(rng) + "\n")
    create_mlf("words", {name: sample_sentence(rng, "ABCD") for name in ("x0", "x1", "y2")})
    mode = rng.choice(["-w net", "-w net", "-a -I words", "-a -b D -I words"])
    formats = ("-o N", "-o ST", "-o W", "-o C", "-o M")
    options = sample_options(
        rng, ["-m", "-f", formats, ("-p -3", "-p 2"), "-s 2.5", "-r 3", "-t 500", "-u 500"]
    )
    if "-m -f" in options:  # HTK then adds the pronunciation score to a tee model's state score.
        options += " -r 0"
    command = f"HVite {mode} {options} -H mmf -S scp -i out/mlf dict list"
    return Job(["HParse grammar net", command], ["out/mlf"])


def create_nbest_job(rng):
    create_training_data(rng, file_count=2)
    create_file("dict", "A a b sp\nB c b\nC a c b sp\nD c a b\n")
    create_file("grammar", "( (A | B | C) (B | C | D) [A] )\n")
    options = sample_options(rng, ["-m -o S", "-p -3"])
    command = f"HVite -w net -n 12 4 {options} -H mmf -S scp -i out/mlf dict list"
    return Job(["HParse grammar net", command], ["out/mlf"])


def create_hhed_job(rng):
    create_training_data(rng, stream_counts=[1], component_counts=[1, 2, 3], file_count=6)
    create_file("floor", '~v "varFloor1" <VARIANCE> 4 0.9 0.8 1.1 0.7\n')
    edit_commands = [
        ("MU 4 {*.state[2].mix}", "MU +2 {(a,c).state[2-4].mix}", "MD 2 {*.state[2-4].mix}"),
        ("AT 2 2 0.3 {(a,b).transP}", "RT 2 2 {c.transP}"),
        (
            "TI s {(a,b).state[2]}",
            "NC 2 n {(a,b,c).state[2]}",
            "TI v {(a,c).state[2].mix[1].cov}",
            "MM m {*.state[2]}",
        ),
        ("SU 2 3 1", "SW 1 6", "FV floor", "RN name", "SK MFCC"),
    ]
    script = sample_options(rng, edit_commands, 0.5, "\n") + "\n"
    if "MD" in script:  # After MD, HTK's later commands use stale GCONST values.
        script = script.partition("\n")[0] + "\n"
    create_file("edit", script)
    return Job(["HHEd -H mmf -w out/new edit list"], ["out/new"])


def create_trees_job(rng):
    names = [f"{left}-a+{right}" for left in "pqrs" for right in "pqrs" if rng.random() < 0.8]
    write_models("mmf", create_random_models(rng, dict.fromkeys(names, 2), (3,)))
    create_file("list", "\n".join(names) + "\n")
    create_file("all", "".join(f"{left}-a+{right}\n" for left in "pqrst" for right in "pqrst"))
    rows = [
        f'{row_number} "{name}" 5 {rng.uniform(5, 90):f} {rng.uniform(5, 90):f}\n'
        for row_number, name in enumerate(names, 1)
    ]
    create_file("stats", "".join(rows))
    script = [f"RO {rng.choice([0, 100])} stats", "TI t {*.transP}"]
    for side, pattern in (("L", "{}-*"), ("R", "*+{}")):
        for phones in ("p", "q", "pq", "pr", "qs"):
            script.append(f'QS "{side}{phones}" {{ {",".join(map(pattern.format, phones))} }}')
    script += [f'TB {rng.choice([15, 40])} "a{state}_" {{*.state[{state}]}}' for state in (2, 3)]
    create_file("edit", "\n".join([*script, "AU all", "CO out/tied", "ST out/trees", ""]))
    create_file("config", sample_options(rng, ["TREEMERGE=F", "USELEAFSTATS=F"], 0.3, "\n") + "\n")
    return Job(["HHEd -C config -H mmf -M out edit list"], ["out/*"])


def create_adaptation_job(rng):
    create_training_data(rng, stream_counts=[1], component_counts=[8], file_count=40, dimension=3)
    leaf_count = rng.integers(1, 5)
    non_speech_items = sample_options(rng, ["{sp.state[2].mix}"])
    create_file("edit", f"LS stats\nRC {leaf_count} r {non_speech_items}\n")
    header = "HADAPT:REGTREE=r.tree\nHADAPT:ADAPTKIND=TREE\nHADAPT:SPLITTHRESH=200.0\n"
    kinds = ["TRANSKIND=MLLRMEAN", "TRANSKIND=CMLLR"]
    optional_settings = ["HADAPT:USEBIAS=F", 'HADAPT:BLOCKSIZE="IntVec 2 2 1"']
    for name, choices in {"first": kinds, "second": [*kinds, "MLLRDIAGCOV=T"]}.items():
        settings = sample_options(rng, optional_settings, 0.6, "\n")
        create_file(name, f"{header}HADAPT:{rng.choice(choices)}\n{settings}\n")
    create_file("dict", "a a\nb b\nc c\nsp sp\n")
    options = "-H mmf -I mlf -S scp -J out -h %*"
    parent_option = sample_options(rng, ["-E out one"], 0.7)
    commands = [
        "HERest -s stats -M out -H mmf -I mlf -S scp list",
        "HHEd -H mmf -M out edit list",
        f"HERest -C first -K out one {options} -u a list",
        f"HERest -C second -a -J out one {parent_option} -K out two {options} -u a list",
        f"HVite -k -J out two {options} -a -i out/mlf dict list",
    ]
    return Job(commands, ["out/r.*", "out/?.one", "out/?.two", "out/mlf"])


def create_speaker_means_job(rng):
    create_training_data(rng, stream_counts=[1], file_count=6)
    kind, dimension = [("USER_Z", 4), ("USER_D", 8), ("USER_D_Z", 8)][rng.integers(3)]
    variances = " ".join(map(str, range(1, dimension + 1)))
    create_file("varscale", f"<VARSCALE> {dimension}\n {variances}\n")
    create_file("mean", f"TARGETKIND={kind}\nCMEANDIR=out\nCMEANMASK=%*\n")
    create_file("scale", "VARSCALEDIR=out\nVARSCALEMASK=%%*\nVARSCALEFN=varscale\n")
    options = f"-C mean {sample_options(rng, ['-C scale'], 0.8)}"
    commands = [
        f"HCompV -c out -k %* -q {rng.choice(['m', 'mv', 'nmv'])} -S scp",
        "HCompV -C mean -c out -k %%* -q v y4.usr",
        f"HCopy {options} y4.usr y4.once",
        f"HCopy {options} y4.once out/twice",
    ]
    return Job(commands, ["out/*"])


def create_percentile_floor_job(rng):
    create_training_data(rng, stream_counts=[1])
    create_file("config", f"VARFLOORPERCENTILE = {rng.integers(5, 60)}\n")
    return Job(["HERest -C config -H mmf -I mlf -S scp -M out list"], ["out/mmf"])


def create_cloning_job(rng):
    names = ["p-a", "q-a", "a+p", "a+q"]
    write_models("mmf", create_random_models(rng, dict.fromkeys(names, 3), (3,), 2))
    create_file("list", "\n".join(names) + "\n")
    rows = [f'1 "{name}" 5 {" ".join(map(str, rng.integers(5, 900, 3)))}\n' for name in names]
    create_file("stats", "".join(rows))
    ties = sample_options(rng, ["TI s {*.state[3]}", "TI t {*.transP}"], 0.6, "\n")
    final_commands = [
        'DP "s" 2 ":m" ":f"',
        'DP "t" 1 "x"',
        f"LS stats\nPS 6 0.3 {rng.integers(1, 4)}",
    ]
    create_file("edit", f"{ties}\n{rng.choice(final_commands)}\n")
    return Job(["HHEd -H mmf -w out/new edit list"], ["out/*"])


def create_lattices_job(rng):
    create_training_data(rng, file_count=2)
    create_file("dict", "A a b sp\nB c b\n")
    create_file("grammar", "( A B )\n")
    fields = ("-q Atval", "-q tvalr", "-q ta", "-q tvald")
    options = sample_options(rng, [fields, ("-m", "-f"), "-s 2"], 0.6)
    command = f"HVite -w net -n 4 -z lat {options} -H mmf -l out dict list x0.usr"
    return Job(["HParse grammar net", command], ["out/*.lat"])


def create_hled_job(rng):
    has_times = rng.random() < 0.6
    lines = ["#!MLF!#"]
    for name in "xyz":
        lines.append(f'"*/{name}.lab"')
        labels = sample_sentence(rng, ["a", "b", "c", "sp", "sil", "a_b"], 2, 8).split()
        for index, label in enumerate(labels):
            start = index * 300000
            end = start + rng.choice([200000, 300000])
            lines.append(f"{start} {end} {label}" if has_times else label)
        lines.append(".")
    create_file("mlf", "\n".join(lines) + "\n")
    edit_commands = ["DE c", "RE a b c", "ME m a b", "EX", "IS sil sil", "SO"]
    if has_times:
        edit_commands.append("FG gap")
    edit_commands += [
        (
            "DC V a c\nCH x V b *",
            "DC V a b\nCH x * c V\nCH y V a V",
            "SB sil\nDC E sil\nCH s E a *",
        ),
        "WB sil",
        ("WB sp", "NB sp"),
        ("TC", "TC x", "TC x y", "LC", "LC x", "RC", "RC y"),
    ]
    create_file("edit", sample_options(rng, edit_commands, 0.35, "\n") + "\n")
    options = sample_options(rng, ["-b"], 0.2)
    return Job([f"HLEd {options} -n out/names -l * -i out/mlf edit mlf"], ["out/mlf"])


def create_hled_levels_job(rng):
    create_file("a.lab", "0 10 sil S\n10 20 a X\n20 30 b\n30 40 sp\n40 50 c Y\n50 60 a\n")
    script = rng.choice(
        ["DL 1", "DL 2", "ML 2\nRE Z X", "SP", "DE sp", "RE x a", "ML 2\nDL", "ME m a b", "TC"]
    )
    create_file("edit", script + "\n")
    return Job(["HLEd -l out edit a.lab"], ["out/a.lab"])


def create_hdman_job(rng):
    for name in ("one", "two"):
        words = sorted(sample_sentence(rng, "ABCDEF", 3, 7).split())
        lines = [f"{word} {sample_sentence(rng, ['a', 'b', 'c1', 'sp'], 1, 4)}\n" for word in words]
        create_file(name, "".join(lines))
    edit_commands = [
        *("RS cmu", "RP a b", "MP m a b", "SP b x y", "DC V a b\nCR z V a *", "DW B", "DD A a"),
        *("FW C", "LP", ("AS sp", "AS sp sil"), ("TC", "TC x y", "LC", "RC z"), "LW"),
    ]
    create_file("global.ded", sample_options(rng, edit_commands, 0.25, "\n") + "\n")
    create_file("wordlist", "A\nC\nD\nF\n")
    options = sample_options(rng, ["-m", "-b sp", "-i", "-j", "-w wordlist"])
    return Job([f"HDMan {options} -n out/phones out/dict one two"], ["out/dict"])


def create_hresults_job(rng):
    words = ["one", "two", "three", "x-two+y", "One", "seventy"]
    utterance_ids = [f"{speaker}{index}" for speaker in "ab" for index in range(3)]
    for name, extension in (("ref", "lab"), ("rec", "rec")):
        transcripts = {key: sample_sentence(rng, words, 1, 9) for key in utterance_ids}
        create_mlf(name, transcripts, extension)
    create_file("list", "\n".join([*words, *map(str.upper, words)]) + "\n")
    candidates = [
        *("-f", "-t", ("-p", "-h"), "-n", "-s", "-c"),
        *("-e one three", "-e ??? two", "-k %*", "-m 4", "-a S -b W"),
    ]
    return Job([f"HResults {sample_options(rng, candidates, 0.3)} -I ref list rec"], ["0.log"])


def create_hlstats_job(rng):
    create_mlf("mlf", {f"x{index}": sample_sentence(rng, "abcdx") for index in range(8)})
    create_file("list", "a\nb\nc\nd\ne\n")
    back_off_options = f"-o {sample_options(rng, ['-t 1', '-u 3'])}"
    matrix_options = sample_options(rng, ["-f 0.02"])
    options = f"{rng.choice([back_off_options, matrix_options])} {sample_options(rng, ['-s S E'])}"
    return Job([f"HLStats -b out/bigram {options} list mlf"], ["out/bigram"])


JOB_FACTORIES = {
    "hcopy": create_hcopy_job,
    "hcopy_labels": create_hcopy_labels_job,
    "hlist": create_hlist_job,
    "herest": create_herest_job,
    "tied_herest": create_tied_herest_job,
    "single_pass": create_single_pass_job,
    "isolated": create_isolated_job,
    "hvite": create_hvite_job,
    "n_best": create_nbest_job,
    "hhed": create_hhed_job,
    "trees": create_trees_job,
    "adaptation": create_adaptation_job,
    "hled": create_hled_job,
    "hled_levels": create_hled_levels_job,
    "hdman": create_hdman_job,
    "hresults": create_hresults_job,
    "hlstats": create_hlstats_job,
    "speaker_means": create_speaker_means_job,
    "percentile_floor": create_percentile_floor_job,
    "cloning": create_cloning_job,
    "lattices": create_lattices_job,
}
