import csv
import subprocess
import sys
from pathlib import Path

from support import run_htkav


def test_demo_av_wer_is_lower_than_audio_wer_in_noise():
    assert "synthetic" in run_htkav("demo", "d").out
    rows = csv.DictReader(Path("d/results.csv").read_text().splitlines())
    wer = {(row["system"], row["snr"]): float(row["wer"]) for row in rows}
    assert wer["audio", "clean"] < 3 < wer["visual", "clean"] < 35
    assert wer["av", "-10"] < wer["audio", "-10"] / 2


def test_the_command_runs_after_its_module_has_been_imported():
    code = "import htkav.cli.app; htkav.cli.main()"
    stdout = subprocess.check_output([sys.executable, "-c", code, "--version"], text=True)
    assert stdout.startswith("htkav ")
