"""The synthetic corpus: audio-visual recordings, labels, script files, dictionary and grammar."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from htkav.formats.dictionary import Pronunciation, write_dictionary
from htkav.formats.labels import Entry, Label, write_mlf
from htkav.formats.parameters import UNITS_PER_SECOND, Features
from htkav.formats.script import write_script
from htkav.formats.tables import write_table
from htkav.media.container import Image, write_video
from htkav.synthetic.face import FRAME_SIZE, FaceRenderer, Pose
from htkav.synthetic.speech import SLOTS, generate_sentence
from htkav.synthetic.voice import SAMPLE_RATE, synthesise_waveform
from htkav.utils.files import write_file
from htkav.utils.parallel import map_in_threads

FRAME_RATE = 25
_README_TEXT = """This corpus is synthetic: htkav drew the faces and synthesised the voices.
It shows that the tools work. Its error rates say nothing about real speech.
"""


class Clip(NamedTuple):
    """A synthetic recording and its ground truth.

    Attributes:
        labels: Timed word labels, including the initial and final silence.
        samples: Waveform at `SAMPLE_RATE`, on the scale of 16-bit samples.
        images: Greyscale frames at `FRAME_RATE`.
        poses: Head pose in each frame.
    """

    labels: list[Label]
    samples: Features
    images: list[Image]
    poses: list[Pose]


def generate_clip(speaker: int, take: int, *, seed: int = 0) -> Clip:
    """Generate a recording deterministically. The face and voice do not depend on `take`."""
    speaker_rng = np.random.default_rng([seed, speaker])
    renderer = FaceRenderer(speaker_rng)
    pitch = speaker_rng.uniform(95, 210)
    formant_scale = speaker_rng.uniform(0.93, 1.1)

    rng = np.random.default_rng([seed, speaker, take + 1])
    words = [str(rng.choice(slot)) for slot in SLOTS]
    sentence = generate_sentence(words, rng.uniform(0.9, 1.1), rng)
    samples = synthesise_waveform(sentence, pitch * rng.uniform(0.95, 1.05), formant_scale, rng)
    times = np.arange(0, len(samples) / SAMPLE_RATE, 1 / FRAME_RATE)
    mean_pose = rng.normal((FRAME_SIZE[0] / 2, FRAME_SIZE[1] / 2, 0.6, 0), (6, 2, 0.02, 3))
    oscillation = np.sin(times[:, None] * rng.uniform(1, 3, 4) + rng.uniform(0, 6, 4))
    poses = [Pose(*row) for row in mean_pose + oscillation * (3, 2, 0.01, 2)]
    targets = sentence.interpolate_targets(times)
    images = [
        renderer.render_frame(opening, width, teeth, pose)
        for (*_, opening, width, teeth), pose in zip(targets, poses, strict=True)
    ]
    labels = [
        Label(word, round(start * UNITS_PER_SECOND), round(end * UNITS_PER_SECOND))
        for word, start, end in sentence.words
    ]
    return Clip(labels, samples, images, poses)


def write_corpus(
    output_directory: Path, *, speakers: int = 4, train: int = 24, test: int = 10
) -> None:
    """Write the synthetic corpus.

    Args:
        output_directory: Receives `speakerN/takeNN.mp4`, `train.scp`, `test.scp`, `words.mlf`,
            `list.csv`, `dict`, `grammar` and `README`.
        speakers: Number of speakers.
        train: Number of training sentences per speaker.
        test: Number of test sentences per speaker.
    """

    def write_clip(job: tuple[int, int]) -> Entry:
        speaker, take = job
        clip = generate_clip(speaker, take)
        utterance_id = f"speaker{speaker}/take{take:02}"
        path = output_directory / f"{utterance_id}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_video(path, clip.images, FRAME_RATE, clip.samples, SAMPLE_RATE)
        return Entry(utterance_id, [clip.labels])

    jobs = [(speaker, take) for speaker in range(1, speakers + 1) for take in range(train + test)]
    entries = list(map_in_threads(write_clip, jobs))
    write_mlf(
        output_directory / "words.mlf",
        (entry._replace(pattern=f"*/{entry.pattern}.lab") for entry in entries),
    )
    partitions: dict[str, list[str]] = {"train": [], "test": []}
    word_rows = []
    for entry, (speaker, take) in zip(entries, jobs, strict=True):
        filename = f"{entry.pattern}.mp4"
        partitions["train" if take < train else "test"].append(filename)
        for label in entry.alternatives[0][1:-1]:
            if label.start and label.end:
                seconds = label.start / UNITS_PER_SECOND, label.end / UNITS_PER_SECOND
                word_rows.append(
                    (filename, label.name, f"speaker{speaker}", take % 4 + 1, *seconds)
                )
    for partition, filenames in partitions.items():
        write_script(output_directory / f"{partition}.scp", filenames)
    columns = ("file", "word", "speaker", "take", "start", "end")
    write_table(output_directory / "list.csv", columns, word_rows)
    dictionary = {word: [Pronunciation(tuple(word))] for slot in SLOTS for word in slot}
    write_dictionary(output_directory / "dict", dictionary)
    slot_expressions = " ".join(f"({' | '.join(slot)})" for slot in SLOTS)
    write_file(output_directory / "grammar", f"( {slot_expressions} )\n")
    write_file(output_directory / "README", _README_TEXT)
