"""The benchmarks' input files: GRID's audio and features, and models of several sizes."""

import shlex
import subprocess
import sys
from importlib.resources import files
from itertools import product
from pathlib import Path

import numpy as np

from htkav import FeaturePipeline
from htkav.acoustic.analysis import AcousticConfig
from htkav.acoustic.convert import convert_parameters
from htkav.corpus.transcripts import read_label_file
from htkav.formats.kinds import Kind
from htkav.formats.labels import Entry, Label, write_mlf
from htkav.formats.model_writer import write_models
from htkav.formats.models import Array, Gaussian, Hmm, Mixture, ModelSet, State
from htkav.formats.parameters import Parameters, read_parameters, write_parameters
from htkav.formats.script import read_script
from htkav.media.audio import write_wav
from htkav.media.recordings import load_audio
from htkav.tools import run_tool
from htkav.utils.files import write_file, write_lines

RECIPE_DIRECTORY = Path(str(files("htkav.recipes"))) / "grid"
VOCABULARY_SIZE = 1000

type Transcripts = dict[str, list[str]]


def run_htkav(command_line: str) -> None:
    """Run an `htkav` command in a subprocess."""
    subprocess.run([sys.executable, "-m", "htkav", *shlex.split(command_line), "-q"], check=True)


def run_builtin_tool(command_line: str) -> None:
    """Run a built-in HTK tool, and exit if it fails."""
    if exit_status := run_tool(shlex.split(command_line)):
        sys.exit(f"exit status {exit_status}: {command_line}")


def _write_transcripts(path: str, transcripts: Transcripts, extension: str = "lab") -> None:
    entries = (
        Entry(f"*/{utterance_id}.{extension}", [list(map(Label, words))])
        for utterance_id, words in transcripts.items()
    )
    write_mlf(path, entries)


def _write_corpus_files(grid_directory: Path) -> Transcripts:
    """Write audio, features of 39 and 129 dimensions, and labels. Return the transcripts."""
    script_path = grid_directory / "train.scp"
    run_htkav(f"features {shlex.quote(str(script_path))} -o feats")
    for directory in ("wav", "39", "129"):
        Path(directory).mkdir(exist_ok=True)
    alignments = {}
    for video_path in map(grid_directory.joinpath, read_script(script_path)):
        name = video_path.stem
        write_wav(f"wav/{name}.wav", *load_audio(video_path)[:2])
        audio = read_parameters(f"feats/audio/s1/{name}.htk")
        static_visual = Parameters(read_parameters(f"feats/visual/s1/{name}.htk").values[:, :30])
        visual = convert_parameters(static_visual, Kind.parse("USER_D_A"), AcousticConfig())
        write_parameters(f"39/{name}.htk", audio)
        write_parameters(f"129/{name}.htk", Parameters(np.hstack([audio.values, visual.values])))
        alignments[name] = read_label_file(video_path.with_suffix(".align"))
    entries = (Entry(f"*/{name}.lab", [labels]) for name, labels in alignments.items())
    write_mlf("timed.mlf", entries)
    return {
        name: [label.name for label in labels if label.name not in ("sil", "sp")]
        for name, labels in alignments.items()
    }


def _build_bigram_network(transcripts: Transcripts, rng: np.random.Generator) -> None:
    """Pad GRID's dictionary with random words and its text with random sentences, for a bigram."""
    lines = (RECIPE_DIRECTORY / "dict").read_text().splitlines()
    phones = sorted({phone for line in lines for phone in line.split()[1:]} - {"sil"})
    for index in range(VOCABULARY_SIZE - len({line.split()[0] for line in lines})):
        lines.append(f"w{index} {' '.join(rng.choice(phones, rng.integers(3, 8)))}")
    words = sorted({line.split()[0] for line in lines})
    write_lines("big.dict", lines)
    write_lines("big.list", ["!ENTER", "!EXIT", *words])
    random_transcripts = {f"t{index}": rng.choice(words, 8).tolist() for index in range(2500)}
    _write_transcripts("text.mlf", transcripts | random_transcripts)
    run_builtin_tool("HLStats -b bigram -o big.list text.mlf")
    run_builtin_tool("HBuild -n bigram big.list big.slf")


def _train_models(transcripts: Transcripts) -> None:
    grammar_path = shlex.quote(str(RECIPE_DIRECTORY / "grammar"))
    for model, arguments in {
        "word": "39 --mixtures 8",
        "word1": "39 --mixtures 1",
        "word16": "39 --mixtures 16",
        "wide": "129 --mixtures 4",
        "tri": "39 --mixtures 8 --units word-internal --dict big.dict",
    }.items():
        run_htkav(f"train {arguments} --labels timed.mlf --grammar {grammar_path} -o {model}")
    write_file("split.hed", "SU 2 39 90\n")
    run_builtin_tool("HHEd -H wide/hmmdefs -w wide/two split.hed wide/hmmlist")
    write_file("big.tri", Path("tri/dict").read_text() + "!ENTER [] sil\n!EXIT [] sil\n")
    padded_transcripts = {name: ["sil", *words, "sil"] for name, words in transcripts.items()}
    _write_transcripts("words.mlf", padded_transcripts)
    write_file("expand.led", "EX\n")
    for model in ("word", "tri"):
        run_builtin_tool(f"HLEd -d {model}/dict -l * -i {model}.mlf expand.led words.mlf")
    for name, component_count in (("single", 1), ("proto", 4)):
        prototype = ModelSet(Kind.parse("MFCC_0_D_A_Z"), (39,))
        hmm = _generate_hmm(np.random.default_rng(0), 9, component_count)
        prototype.define_macro("h", name, hmm)
        write_models(name, prototype)
    feature_paths = " ".join(f"39/{name}.htk" for name in transcripts)
    run_builtin_tool(f"HInit -i 2 -l blue -I timed.mlf -o blue proto {feature_paths}")


def _generate_hmm(rng: np.random.Generator, state_count: int, component_count: int) -> Hmm:
    def generate_state() -> State:
        means, variances = rng.uniform(0.5, 2, (2, component_count, 39))
        gaussians: list[Gaussian | None] = [
            Gaussian(Array(mean), Array(variance))
            for mean, variance in zip(means, variances, strict=True)
        ]
        return State([Mixture([1 / component_count] * component_count, gaussians)])

    transitions = 0.6 * np.eye(state_count + 2) + 0.4 * np.eye(state_count + 2, k=1)
    transitions[0, :2] = 0, 1
    transitions[-1] = 0
    return Hmm([generate_state() for _ in range(state_count)], Array(transitions))


def _write_editing_inputs(rng: np.random.Generator) -> None:
    """Write random model sets, occupancy statistics and edit scripts, for HHEd."""
    phones = [f"p{index}" for index in range(40)]
    triphones = [f"{left}-{centre}+{right}" for left, centre, right in product(phones, repeat=3)]
    for filename, hmm_count, component_count in (("untied", 6000, 1), ("large", 1042, 16)):
        models = ModelSet(Kind("USER"), (39,))
        names = rng.choice(triphones, hmm_count, replace=False).tolist()
        for name in names:
            models.define_macro("h", name, _generate_hmm(rng, 3, component_count))
        write_models(filename, models)
        write_lines(f"{filename}.list", names)
    statistics_lines = []
    for index, name in enumerate(Path("untied.list").read_text().split(), 1):
        occupancies = " ".join(map(str, rng.integers(5, 200, 3)))
        statistics_lines.append(f'{index} "{name}" 9 {occupancies}')
    write_lines("stats", statistics_lines)
    script = ["RO 100 stats"]
    for index in range(100):
        members = rng.choice(phones, rng.integers(1, 15), replace=False)
        script.append(f'QS "L{index}" {{ {",".join(f"{phone}-*" for phone in members)} }}')
        script.append(f'QS "R{index}" {{ {",".join(f"*+{phone}" for phone in members)} }}')
    script += [f"TI t{phone} {{*-{phone}+*.transP}}" for phone in phones]
    script += [
        f'TB 350 "{phone}_{state}_" {{*-{phone}+*.state[{state}]}}'
        for phone in phones
        for state in (2, 3, 4)
    ]
    write_lines("trees.hed", [*script, "ST out/trees"])
    write_file("empty.hed", "")


def _write_scoring_inputs(rng: np.random.Generator) -> None:
    """Write random references and hypotheses, for HResults."""
    references = rng.integers(VOCABULARY_SIZE, size=(5000, 20))
    hypotheses = np.where(rng.random(references.shape) < 0.15, references[::-1], references)
    for extension, word_ids in (("lab", references), ("rec", hypotheses)):
        transcripts = {
            f"u{index}": [f"w{word_id}" for word_id in row]
            for index, row in enumerate(word_ids.tolist())
        }
        _write_transcripts(f"long.{extension}", transcripts, extension)
        _write_transcripts(f"one.{extension}", {"u0": transcripts["u0"]}, extension)


def ensure_inputs(grid_directory: Path) -> None:
    """Write the input files to the current directory, unless the marker file `ready` exists."""
    if Path("ready").exists():
        return
    rng = np.random.default_rng(0)
    transcripts = _write_corpus_files(grid_directory)
    _build_bigram_network(transcripts, rng)
    _train_models(transcripts)
    _write_editing_inputs(rng)
    _write_scoring_inputs(rng)
    FeaturePipeline.load("feats").require_front_end().write_config(Path("code.conf"))
    write_file("grammar", (RECIPE_DIRECTORY / "grammar").read_bytes())
    write_file("ready", "")
