import csv
import os
import subprocess
import sys
from pathlib import Path

import cv2
from support import create_file

from htkav.media.audio import write_wav
from htkav.synthetic.corpus import generate_clip
from htkav.synthetic.speech import SLOTS


def run_recipe(name, corpus, **environment):
    command = [sys.executable, "-m", "htkav", "recipe", name, corpus, "o u t"]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return list(csv.DictReader(Path("o u t/results.csv").read_text().splitlines()))


def test_lucey_produces_every_table_and_figure(corpus):
    rows = run_recipe("lucey", corpus)
    titles = {row["section"].partition(":")[0] for row in rows}
    assert titles >= {
        "Table 7.1",
        "Table 7.2",
        "Figure 8.9",
        *(f"Table 9.{n}" for n in range(1, 5)),
    }
    assert titles >= {f"Figure 9.{n}" for n in range(3, 11)}
    word_error_rates = {
        row["row"]: row["value"]
        for row in rows
        if row["section"].startswith("Table 9.1") and row["column"] == "error %"
    }
    assert word_error_rates["middle, asynchronous"] == word_error_rates["late, weighted product"]
    assert float(word_error_rates["late, weighted product"]) < float(word_error_rates["video"]) < 70


def test_ahmad_reads_vidtimit_as_distributed():
    prompts = ["; TIMIT's prompts"]
    for speaker in range(1, 5):
        for take, name in enumerate(["sa1", "sa2", *(f"sx{speaker}{n}" for n in range(8))]):
            clip = generate_clip(speaker, take)
            directory = Path(f"corpus/fabc{speaker}")
            (directory / "audio").mkdir(parents=True, exist_ok=True)
            write_wav(directory / f"audio/{name}.wav", clip.samples.repeat(2), 32_000)
            for number, image in enumerate(clip.images, 1):
                create_file(
                    directory / f"video/{name}/{number:03}",
                    cv2.imencode(".jpg", image)[1].tobytes(),
                )
            sentence = " ".join(label.name for label in clip.labels[1:-1])
            prompts.append(f"{sentence.capitalize()}. ({name})")
    create_file("corpus/prompts.txt", "\r\n".join(prompts))
    create_file(
        "corpus/dict", "".join(f"{word}  /{' '.join(word)}/\n" for slot in SLOTS for word in slot)
    )
    rows = run_recipe("ahmad", "corpus", QUICK="1")
    assert "sa1" not in Path("o u t/train.scp").read_text()
    assert {row["words"] for row in rows} == {"15"}
    assert len({row["condition"] for row in rows}) == 8
    assert float(next(row["correct"] for row in rows if row["system"] == "phone")) > 70
