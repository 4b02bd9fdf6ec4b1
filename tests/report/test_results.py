import csv
import json
from pathlib import Path

import pytest
from support import create_file, run_htkav

from htkav.formats.results import Counts
from htkav.report.charts import open_figure, plot_det_curves
from htkav.report.results import read_scores
from htkav.report.summaries import summarise_scores
from htkav.scoring.detection import compute_det_curve


def test_results_are_sorted_by_snr_and_names_are_escaped():
    for condition, errors in (("-5dB", 5), ("clean", 1), ("10dB", 2), ("5dB", 3)):
        for system in ("=1+1<b>$x^$", "audio"):
            counts = Counts(10 - errors, errors, 0, 0, 1, 0)._asdict()
            create_file(f"out/scores/{condition}/{system}.json", json.dumps(counts))
    run_htkav("report", "out", "--title", "<script>")
    rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    assert [(row["snr"], row["wer"]) for row in rows[::2]] == [
        ("clean", "10.0"),
        ("10", "20.0"),
        ("5", "30.0"),
        ("-5", "50.0"),
    ]
    assert rows[1]["system"].startswith("'=")
    page = Path("out/report.html").read_text()
    assert "<svg" in page
    assert "<b>" not in page
    assert "<script>" not in page


def write_score(path, *tags):
    """Score a hypothesis that has one error in two words, and write the JSON to `path`."""
    create_file("ref", "a one two\n")
    create_file("hyp", "a one three\n")
    options = [f"--tag={tag}" for tag in tags]
    create_file(path, run_htkav("score", "ref", "hyp", "--json", *options).out)


def read_csv_columns(directory, *names):
    rows = csv.DictReader(Path(directory, "results.csv").read_text().splitlines())
    return [tuple(row[name] for name in names) for row in rows]


def test_score_stores_tags_only_if_given():
    write_score("tagged.json", "system=av", "options=beam=200")
    write_score("untagged.json")
    tagged = json.loads(Path("tagged.json").read_text())
    assert tagged.pop("tags") == {"system": "av", "options": "beam=200"}
    assert tagged == json.loads(Path("untagged.json").read_text())


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--json --tag system", 1, "KEY=VALUE"),
        ("--json --tag =av", 1, "KEY=VALUE"),
        ("--json --tag system=a --tag system=b", 1, 'repeats the key "system"'),
        ("--json --tag snr=10dB", 1, 'snr="10dB" is not a number'),
        ("--json --tag snr=nan", 1, 'snr="nan" is not a number'),
        ("--tag system=av", 2, "requires --json"),
    ],
)
def test_score_rejects_invalid_tags(options, status, message):
    create_file("ref", "a one two\n")
    assert message in run_htkav("score", "ref", "ref", *options.split(), status=status).err


def test_tags_override_the_path_and_each_noise_has_a_chart():
    write_score("out/scores/20dB/1.json", "system=av", "noise=white", "snr=-5")
    write_score("out/scores/20dB/2.json", "system=av", "noise=babble", "snr=-5")
    write_score("out/scores/20dB/3@0dB.json", "system=av", "condition=clean")
    stdout = run_htkav("report", "out").out
    assert read_csv_columns("out", "system", "snr", "noise") == [
        ("av", "clean", ""),
        ("av", "-5", "white"),
        ("av", "-5", "babble"),
    ]
    for noise in ("white", "babble"):
        expected = f"Word error rate in {noise} noise system / SNR clean -5dB av 50.0 50.0"
        assert expected in " ".join(stdout.split())


def test_untagged_scores_give_the_same_report_as_tagged_ones():
    tags_by_name = {
        "clean/av": ["system=av", "condition=clean"],
        "2.5dB/av": ["system=av", "snr=2.5"],
        "Babble/av@10dB": ["system=av", "condition=Babble", "snr=10"],
        "Babble/av@-10dB": ["system=av", "condition=Babble", "snr=-10"],
        "Babble/av@clean": ["system=av", "condition=Babble", "step=clean"],
        "Bad_video/av, dark": ["system=av", "condition=Bad_video", "degradation=dark"],
    }
    for index, (name, tags) in enumerate(tags_by_name.items()):
        write_score(f"tagged/scores/all/{index}.json", *tags)
        write_score(f"untagged/scores/{name}.json")
    stdout = run_htkav("report", "tagged").out
    assert stdout == run_htkav("report", "untagged").out
    assert "Babble system / SNR clean 10dB -10dB" in " ".join(stdout.split())
    for name in ("results.csv", "report.html"):
        assert Path("tagged", name).read_text() == Path("untagged", name).read_text()


def test_report_names_a_score_file_with_invalid_tags():
    counts = Counts(9, 1, 0, 0, 1, 0)._asdict()
    for tags in (["system"], {"snr": "high"}):
        create_file("out/scores/clean/av.json", json.dumps(counts | {"tags": tags}))
        assert "av.json" in run_htkav("report", "out", status=1).err


def test_conditions_have_their_own_column_and_bars_with_intervals():
    write_score("out/scores/a/1.json", "system=av", "condition=Babble", "snr=10")
    write_score("out/scores/a/2.json", "system=av", "condition=Bad_video", "degradation=dark")
    run_htkav("report", "out")
    assert read_csv_columns("out", "snr", "condition") == [("10", "Babble"), ("clean", "Bad_video")]
    charts = {s["title"]: s for s in summarise_scores(read_scores(Path("out/scores")))}
    assert [chart["bars"] for chart in charts.values()] == [False, False, True]
    assert charts["Bad video"]["intervals"] == {"av": {"dark": [50, 50]}}


def test_a_det_curve_without_errors_is_within_the_axes():
    with open_figure(4, 4) as figure:
        plot_det_curves(axes := figure.subplots(), {"a": compute_det_curve([2, 3], [0, 1])})
        visible_points = [p for p in axes.lines[0].get_xydata() if axes.viewLim.contains(*p)]
    assert visible_points
