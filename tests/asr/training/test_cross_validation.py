"""`htkav cross-validate`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from support import read_mlf_words, run_htkav

import htkav


def test_each_fold_equals_training_on_its_list_and_a_rerun_resumes(corpus, feats):
    source = feats / "train/audio.scp"
    options = "--labels", corpus / "words.mlf", "--grammar", corpus / "grammar", "--mixtures", 1
    arguments = "cross-validate", source, *options, "--folds", 2, "-o", "cv"
    report = run_htkav(*arguments).out
    assert [line.split()[0] for line in sorted(report.splitlines()[:2])] == ["fold1", "fold2"]
    pooled = read_mlf_words("cv/rec.mlf")
    assert len(pooled) == 40

    run_htkav("split", source, "--folds", 2, "-o", "lists")
    run_htkav("train", "lists/fold2-train.scp", *options, "-o", "model")
    assert Path("model/hmmdefs").read_bytes() == Path("cv/fold2/hmmdefs").read_bytes()
    run_htkav("decode", "model", "lists/fold2-test.scp", "-o", "rec.mlf")
    assert read_mlf_words("rec.mlf").items() < pooled.items()

    command = [sys.executable, "-m", "htkav", *map(str, arguments)]
    rerun = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (rerun.stdout, rerun.stderr.count("is up to date")) == (report, 2)


def test_each_left_out_speaker_has_its_own_projection_of_shared_features(corpus):
    data = htkav.Corpus.from_paths(
        corpus / "test.scp", labels=corpus / "words.mlf", speakers="folder"
    )
    config = htkav.TrainingConfig(modality="visual", mixture_count=1, warped_copy_count=0)
    result = htkav.cross_validate(
        data, config, fold_count=None, by="speaker", output_directory="cv"
    )
    assert result.folds == {u.id: u.speaker.replace("speaker", "fold") for u in data}
    assert all(result[u.id] for u in data)
    assert list(Path("cv").rglob("features.json")) == [Path("cv/features/features.json")]
    first, second = (htkav.FeaturePipeline.load(f"cv/fold{n}").projection for n in (1, 2))
    assert not np.allclose(first.mean, second.mean)


def test_features_that_were_reduced_on_all_folds_are_refused(corpus, feats):
    run_htkav("features", feats / "test", "--reduce", "pca", "-o", "reduced")
    labels = "--labels", corpus / "words.mlf"
    error = run_htkav("cross-validate", "reduced", *labels, "-o", "cv", status=1).err
    assert "may have been fitted on the test folds" in error
