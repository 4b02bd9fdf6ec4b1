"""Word error rates of GRID speaker 1's audio-visual model on other people, by stream weight.

Usage: python benchmarks/other_speakers.py MODEL GRID LOMBARD [LOCATOR]

MODEL is `models/av` of `htkav recipe grid`. GRID has the other speakers' .mpg files, in directories
such as s2. LOMBARD has Lombard GRID's `speakers_video` and `audios`. LOCATOR replaces the model's.
"""

import sys
from dataclasses import replace
from pathlib import Path

import htkav
from htkav.asr.decoding.workspace import AudioWeight

WEIGHTS: tuple[AudioWeight, ...] = (1, 0, "auto")
DAMAGED_CLIP = "s3_l_bgwv7n"
DIGITS = "zero one two three four five six seven eight nine"
SLOTS = [
    {word[0]: word for word in ["bin", "lay", "place", "set"]},
    {word[0]: word for word in ["blue", "green", "red", "white"]},
    {word[0]: word for word in ["at", "by", "in", "with"]},
    {letter: letter for letter in "abcdefghijklmnopqrstuvxyz"},
    dict(zip("z123456789", DIGITS.split(), strict=True)),
    {word[0]: word for word in ["again", "now", "please", "soon"]},
]


def create_utterance(video: Path, audio: Path | None = None) -> htkav.Utterance:
    """Return a clip with the sentence that the last six characters of its name spell."""
    words = (slot[code] for slot, code in zip(SLOTS, video.stem[-6:], strict=True))
    utterance_id = f"{video.parent.name}/{video.stem}"
    return htkav.Utterance.from_paths(utterance_id, video=video, audio=audio, text=" ".join(words))


def print_row(
    title: str, recogniser: htkav.Recogniser, corpus: htkav.Corpus, locator: str | None
) -> None:
    """Print the rate for each of `WEIGHTS`. With weight 0, a clip with no mouth is all errors."""
    pipeline = recogniser.pipeline
    features = htkav.extract_features(corpus, htkav.FeatureConfig(mouth=locator), like=pipeline)
    pipeline = replace(pipeline, front_end=features.pipeline.front_end)
    recogniser = htkav.Recogniser(replace(recogniser.model, pipeline=pipeline))
    results = (recogniser.decode(features, htkav.DecodingConfig(audio_weight=w)) for w in WEIGHTS)
    rates = (f"{htkav.compute_wer(corpus, result).wer:.1f}" for result in results)
    print(f"| {title} | {len(corpus)} | {len(features.failures)} | {' | '.join(rates)} |")


def main() -> None:
    """Print the table of other speakers."""
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    model, grid, lombard = map(Path, sys.argv[1:4])
    locator = sys.argv[4] if sys.argv[4:] else None
    corpora = {
        "Other GRID speakers": [
            create_utterance(video)
            for video in sorted(grid.glob("s*/*.mpg"))
            if video.parent.name != "s1"
        ],
        "Lombard GRID": [
            create_utterance(video, lombard / "audios" / f"{video.stem}.wav")
            for video in sorted(lombard.glob("speakers_video/*.mp4"))
            if video.stem != DAMAGED_CLIP
        ],
    }
    recogniser = htkav.Recogniser.load(model)
    print("| Word error rate (%) | Clips | No mouth | `--weight 1` | `--weight 0` | `auto` |")
    print("|---|--:|--:|--:|--:|--:|")
    for title, utterances in corpora.items():
        print_row(title, recogniser, htkav.Corpus(utterances), locator)


if __name__ == "__main__":
    main()
