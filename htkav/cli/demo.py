"""The demo: the commands that a user would type, on the synthetic corpus."""

import contextlib
import io
import shlex
from functools import partial
from pathlib import Path

from htkav.cli.app import app
from htkav.errors import HtkavError
from htkav.synthetic.corpus import write_corpus
from htkav.utils.choices import Modality
from htkav.utils.files import write_file
from htkav.utils.output_directory import OutputDirectory, open_output_directory
from htkav.utils.output_guard import OutputGuard

_SNRS = (0, -10)


def _run_htkav(*arguments: object, echo: bool = True) -> str:
    """Run a command in this process, and return its standard output."""
    command = list(map(str, arguments))
    if echo:
        print(f"$ htkav {shlex.join(command)}", flush=True)
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        if app(command, standalone_mode=False):
            raise HtkavError(f"the demo stopped at: htkav {shlex.join(command)}")
    return stdout.getvalue()


def _run_commands(directory: OutputDirectory, engine_options: list[str]) -> str:
    """Train three recognisers, test them at falling SNRs, and return the table of results."""
    overwrite = ["--overwrite"] if directory.guard.overwrite else []
    options = [*engine_options, *overwrite, "-q"]
    _run_htkav("features", "corpus/train.scp", "-o", "features/train", *options)
    for modality in Modality:
        training = (
            "--labels",
            "corpus/words.mlf",
            "--grammar",
            "corpus/grammar",
            "--modality",
            modality,
        )
        _run_htkav("train", "features/train", *training, "-o", f"models/{modality}", *options)
    for snr in (None, *_SNRS):
        condition = "clean" if snr is None else f"{snr}dB"
        source = ["corpus/test.scp"] if snr is None else ["features/clean", "--snr", str(snr)]
        features = f"features/{condition}"
        tags = (
            ["--tag=condition=clean"] if snr is None else ["--tag=noise=white", f"--tag=snr={snr}"]
        )
        _run_htkav("features", *source, "-o", features, *options)
        for modality in Modality:
            result = f"scores/{condition}/{modality}"
            echo = modality is Modality.AV
            _run_htkav(
                "decode", f"models/{modality}", features, "-o", f"{result}.mlf", *options, echo=echo
            )
            score_options = ["--json", f"--tag=system={modality}", *tags, *engine_options]
            score = _run_htkav(
                "score", "corpus/words.mlf", f"{result}.mlf", *score_options, echo=echo
            )
            directory.write(f"{result}.json", partial(write_file, content=score))
    title = "Word error rate on synthetic data, in white noise"
    return _run_htkav("report", ".", "--title", title, *overwrite)


def run_demo_experiment(path: Path, engine_options: list[str], *, overwrite: bool) -> None:
    """Generate the corpus, and run the experiment in the directory `path`."""
    guard = OutputGuard(overwrite=overwrite)
    with open_output_directory(path.absolute(), "demo", guard) as directory:
        print(
            f"Working in {path}, on a synthetic corpus of drawn faces and synthesised voices.",
            flush=True,
        )
        if "corpus/README" not in directory.get_names() or not (path / "corpus/README").exists():
            staging = directory.create_staging_directory()
            write_corpus(staging / "corpus")
            directory.publish_tree(staging, last_name="corpus/README")
        with contextlib.chdir(path):
            table = _run_commands(directory, engine_options)
    print(f"\nOn synthetic data, in white noise (av is audio-visual):\n{table}")
    print(f"The chart is in {path / 'report.html'}")
