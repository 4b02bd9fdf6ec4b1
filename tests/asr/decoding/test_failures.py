"""Utterances and features that cannot be decoded."""

import json

import numpy as np
import soundfile
from support import create_file, create_mlf, read_mlf_words, run_htkav

from htkav.media.recordings import load_audio


def test_failures_get_empty_entries_and_count_as_deletions(av_model, corpus):
    samples = load_audio(corpus / "speaker1/take20.mp4").samples.astype(np.int16)
    soundfile.write("intact.wav", samples, 16000)
    soundfile.write("short.wav", samples[4000:5000], 16000)
    create_file(
        "list.scp", "intact.wav\nshort.wav\nmissing.mp4\n" + str(create_file("bad.mp4", "x"))
    )
    result = run_htkav("decode", av_model, "list.scp", "-o", "rec.mlf", status=3)
    assert all(f"warning: {name}: " in result.err for name in ("intact", "short", "missing", "bad"))
    reference = " ".join(read_mlf_words(corpus / "words.mlf")["*/speaker1/take20.lab"])
    create_mlf("ref", dict.fromkeys(["intact", "short", "missing", "bad", "other"], reference))
    score = json.loads(run_htkav("score", "ref", "rec.mlf", "--json").out)
    assert (score["hits"], score["deletions"], score["unscored_references"]) == (3, 9, 1)


def test_incompatible_features_are_refused(av_model, corpus):
    run_htkav("features", corpus / "speaker1/take20.mp4", "--audio", "plp", "-o", "f")
    assert "--like" in run_htkav("decode", av_model, "f", "-o", "rec.mlf", status=1).err
