"""The documentation's examples run, and its links resolve."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import flag_table
import pytest
from support import measure_wer

import htkav
from htkav.formats.parameters import read_parameters
from htkav.synthetic.corpus import write_corpus

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def run_python_blocks(page):
    """Run the Python code blocks of `page` in order, and return their variables."""
    variables = {}
    exec("".join(read_code_blocks(page, "python")), variables)
    return SimpleNamespace(**variables)


def run_shell(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-ec", script], env=os.environ | {"PATH": path}, check=True)


def test_readme_and_tutorial_examples_run():
    write_corpus(Path("corpus"))  # As `htkav demo` writes it.
    (quick_start,) = (
        text for text in read_code_blocks("README.md", "sh") if text.startswith("htkav f")
    )
    run_shell(quick_start)
    assert measure_wer("model", "corpus/test.scp", "corpus/words.mlf") <= 10
    readme = run_python_blocks("README.md")
    assert len(readme.result) == 40
    assert htkav.compute_wer(readme.corpus, readme.result).wer <= 10
    run_shell("".join(read_code_blocks("docs/tutorial.md", "sh")))
    assert htkav.compute_wer("corpus/words.mlf", "cv-dct/rec.mlf").wer <= 50
    assert Path("confusions.png").exists()
    assert len(list(Path("aligned").rglob("*.TextGrid"))) == 40


def test_api_walk_through_runs():
    write_corpus(Path("corpus"), train=11, test=1)  # The demo's speakers, with fewer sentences.
    example = run_python_blocks("docs/api.md")
    test = example.test
    assert (len(example.train), len(test)) == (36, 12)
    assert not example.result.failures
    assert example.errors.wer <= 10
    assert {
        name: [word.text for word in alignment.words]
        for name, alignment in example.alignments.items()
    } == {utterance.id: utterance.words for utterance in test}
    assert example.adapted_errors.wer <= 10

    assert example.best_speakers == {trial.id: trial.speaker for trial in example.trials}
    assert {name for name, decision in example.decisions.items() if decision.is_accepted} == {
        trial.id for trial in example.trials if trial.speaker == "speaker1"
    }

    audio_wer = htkav.compute_wer(test, example.audio).wer
    assert htkav.compute_wer(test, example.middle).wer < audio_wer
    assert htkav.compute_wer(test, example.late).wer < audio_wer

    assert [word.text for word in example.array_words] == test[0].words
    assert [word.text for word in example.segment_words] == test[0].words
    assert example.concatenated.shape == (len(example.mfcc), 39 + 120)
    assert {len(values) for values in example.visual_features.values()} == {len(example.frames)}

    assert read_parameters("statics.htk").values.shape[1] == 13
    assert example.report.total == example.errors.total


def test_api_reference_lists_every_public_name():
    reference = (ROOT / "docs/api.md").read_text().partition("## Reference")[2]
    assert [name for name in htkav.__all__ if f"`{name}`" not in reference] == []


def test_the_table_of_flags_is_current():
    assert flag_table.PAGE.read_text() == flag_table.format_page(), "run python tests/flag_table.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in (re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles)
