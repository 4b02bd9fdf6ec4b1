"""The public API: paths, arrays, segments, threads and exports."""

import inspect
import logging
import os
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from support import create_file, run_tool_line

import htkav
from htkav.engine.templates import Templates
from htkav.formats.parameters import read_parameters
from htkav.media.container import read_video
from htkav.media.recordings import load_audio
from htkav.synthetic.corpus import generate_clip

SAMPLE_RATE = 16_000
FRAME_RATE = 25
SAMPLES_PER_FRAME = SAMPLE_RATE // FRAME_RATE


@pytest.fixture(scope="module")
def recogniser(av_model):
    return htkav.Recogniser.load(av_model)


@pytest.fixture(scope="module")
def audio_recogniser(audio_model):
    return htkav.Recogniser.load(audio_model)


@pytest.fixture(scope="module")
def labelled_corpus(corpus):
    return htkav.Corpus.from_paths(
        corpus / "test.scp", labels=corpus / "words.mlf", speakers="folder"
    )


@pytest.fixture(scope="module")
def clips():
    """Three (samples, frames, words) of unseen sentences, each a whole number of frames long."""
    results = []
    for take in (20, 21, 22):
        clip = generate_clip(1, take)
        frame_count = len(clip.samples) // SAMPLES_PER_FRAME
        samples = clip.samples[: frame_count * SAMPLES_PER_FRAME].astype(np.int16)
        words = [label.name for label in clip.labels if label.name not in ("sil", "sp")]
        results.append((samples, np.array(clip.images[:frame_count]), words))
    return results


@pytest.fixture(scope="module")
def colour_crops(clips):
    """Mouth crops whose darker pixels, which include the lips, are tinted red."""
    crops = htkav.track_mouth(clips[0][1][:20], frame_rate=FRAME_RATE).crops
    return (np.stack([(crops / 255) ** gamma for gamma in (0.5, 1.2, 1.3)], -1) * 255).astype("u1")


def get_texts(words):
    return [word.text for word in words]


def get_times(words):
    return np.array([(word.start, word.end) for word in words])


def list_paths(*directories):
    return {path: path.stat().st_mtime_ns for root in directories for path in root.rglob("*")}


def write_lossless_video(path, frames, samples=None, audio_start=0):
    _, height, width = frames.shape
    with av.open(path, "w") as container:
        video = container.add_stream("ffv1", FRAME_RATE, pix_fmt="gray", width=width, height=height)
        if samples is not None:
            audio = container.add_stream("pcm_s16le", SAMPLE_RATE, layout="mono")
            audio_frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
            audio_frame.sample_rate = SAMPLE_RATE
            audio_frame.pts = round(audio_start * SAMPLE_RATE)
            container.mux(audio.encode(audio_frame) + audio.encode(None))
        for image in frames:
            container.mux(video.encode(av.VideoFrame.from_ndarray(image, "gray")))
        container.mux(video.encode(None))


def create_utterance(utterance_id, samples, frames=None, **fields):
    return htkav.Utterance.from_arrays(
        utterance_id,
        samples=samples,
        sample_rate=SAMPLE_RATE,
        frames=frames,
        frame_rate=FRAME_RATE,
        **fields,
    )


def test_import_does_not_load_numpy():
    script = "import sys, htkav; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_public_name_resolves_and_has_a_docstring():
    for name in htkav.__all__:
        value = getattr(htkav, name)
        assert inspect.isclass(value) or inspect.isfunction(value), name
        assert value.__doc__, name
        assert not value.__doc__.startswith(f"{name}("), f"{name} has only a generated docstring"


@pytest.mark.parametrize("path_type", [str, Path])
def test_paths_are_strings_or_path_objects(path_type, corpus, feats):
    labels = path_type(corpus / "words.mlf")
    training_corpus = htkav.Corpus.from_paths(path_type(feats / "train"), labels=labels)
    trained = htkav.train_recogniser(
        training_corpus,
        output_directory=path_type("model"),
        grammar=path_type(corpus / "grammar"),
        modality="audio",
        mixture_count=1,
    )
    trained.save(path_type("copy"))
    test_list = path_type(corpus / "test.scp")
    htkav.extract_features(test_list, like=path_type("copy"), output_directory=path_type("feats"))
    features = htkav.FeatureSet.load(path_type("feats"))
    loaded = htkav.Recogniser.load(path_type("copy"))
    result = loaded.decode(features, output=path_type("rec.mlf"))
    assert dict(result) == dict(trained.decode(path_type("feats")))
    errors = htkav.compute_wer(labels, path_type("rec.mlf"))
    assert len(errors.utterances) == 8
    assert errors.wer <= 10

    alignment = next(iter(loaded.align(features.corpus.add_labels(labels)).values()))
    alignment.write_labels(path_type("first.lab"))
    alignment.write_textgrid(path_type("first.TextGrid"))
    for name in ("first.lab", "first.TextGrid"):
        assert alignment.words[0].text in Path(name).read_text()


def test_filter_and_slices_return_corpora_in_order(labelled_corpus):
    selected = labelled_corpus.filter(lambda utterance: utterance.speaker == "speaker2")
    assert [u.id for u in selected] == [f"speaker2/take{take}" for take in range(20, 24)]
    assert isinstance(selected[1:], htkav.Corpus)
    assert list(selected[1:]) == list(labelled_corpus)[5:]
    assert len(labelled_corpus) == 8


def test_split_by_utterance_is_a_seeded_partition(labelled_corpus):
    train, test = labelled_corpus.split(test_fraction=0.25)
    assert (len(train), len(test)) == (6, 2)
    assert {*train, *test} == set(labelled_corpus)
    assert list(labelled_corpus.split(test_fraction=0.25)[1]) == list(test)
    assert list(labelled_corpus.split(test_fraction=0.25, seed=1)[1]) != list(test)


def test_split_by_speaker_shares_no_speaker(labelled_corpus):
    train, test = labelled_corpus.split(test_fraction=0.2, by="speaker")
    assert (len(train), len(test)) == (4, 4)
    assert set(train.get_speakers()).isdisjoint(test.get_speakers())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"test_fraction": 1}, "test_fraction=1"), ({"test_fraction": 0.5, "by": "word"}, '"word"')],
)
def test_split_names_an_invalid_argument(labelled_corpus, arguments, message):
    with pytest.raises(htkav.HtkavError, match=message):
        labelled_corpus.split(**arguments)


def test_arrays_decode_as_their_file_does(recogniser, labelled_corpus, corpus):
    utterance = labelled_corpus[0]
    path = corpus / f"{utterance.id}.mp4"
    frames = np.array([frame.image for frame in read_video(path)])
    in_memory = create_utterance("arrays", load_audio(path).samples / 32768, frames)
    result = recogniser.decode([utterance, in_memory])
    assert get_texts(result["arrays"]) == utterance.words
    assert result["arrays"] == result[utterance.id]


def test_sample_types_and_channels_give_the_same_words(audio_recogniser, clips):
    samples, _, words = clips[0]
    variants = {
        "int16": samples,
        "int32": samples.astype(np.int32) << 16,
        "float64": samples / 32768,
        "stereo": np.column_stack([samples, samples]),
    }
    result = audio_recogniser.decode(create_utterance(*item) for item in variants.items())
    assert get_texts(result["int16"]) == words
    assert dict(result) == dict.fromkeys(variants, result["int16"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "samples or frames"),
        ({"samples": np.zeros(800)}, "sample_rate=0"),
        ({"samples": np.zeros((2, 800)), "sample_rate": 8000}, r"shape \(2, 800\)"),
        ({"samples": np.full(800, 3000.0), "sample_rate": 8000}, "from -1 to 1"),
        ({"samples": np.full(800, np.nan), "sample_rate": 8000}, "finite"),
        ({"frames": np.zeros((5, 8, 8)), "frame_rate": 25}, "float64"),
        ({"frames": np.zeros((5, 8, 8), np.uint8)}, "frame_rate=0"),
    ],
)
def test_invalid_arrays_are_refused(arguments, message):
    with pytest.raises(htkav.HtkavError, match=message):
        htkav.Utterance.from_arrays("u1", **arguments)


def test_arrays_train_and_align_without_files(clips, corpus):
    utterances = []
    for take in range(20):
        clip = generate_clip(1, take)
        text = " ".join(label.name for label in clip.labels if label.name not in ("sil", "sp"))
        utterances.append(create_utterance(f"u{take}", clip.samples / 32768, text=text))
    trained = htkav.train_recogniser(utterances, grammar=corpus / "grammar", mixture_count=1)
    samples, _, words = clips[0]
    unseen = create_utterance("unseen", samples, text=" ".join(words))
    assert get_texts(trained.decode(unseen)["unseen"]) == words
    alignment = trained.align(unseen)["unseen"]
    assert get_texts(alignment.words) == words
    assert alignment.duration == len(samples) / SAMPLE_RATE
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("layout", ["audio", "video", "one file", "two files"])
def test_segments_decode_as_their_clips_do(layout, recogniser, clips, caplog):
    all_samples = np.concatenate([samples for samples, _, _ in clips])
    all_frames = np.concatenate([frames for _, frames, _ in clips])
    paths = {}
    if layout in ("audio", "two files"):
        paths["audio"] = "long.wav"
        soundfile.write("long.wav", all_samples, SAMPLE_RATE)
    if layout != "audio":
        paths["video"] = "long.mkv"
        write_lossless_video("long.mkv", all_frames, all_samples if layout == "one file" else None)
    boundaries = [0, *(np.cumsum([len(frames) for _, frames, _ in clips]) / FRAME_RATE).tolist()]
    boundaries[-1] = None
    segments = [
        htkav.Utterance.from_paths(f"u{index}", start=start, end=boundaries[index + 1], **paths)
        for index, start in enumerate(boundaries[:-1])
    ]
    utterances = [
        create_utterance(
            f"u{index}",
            None if layout == "video" else samples,
            None if layout == "audio" else frames,
        )
        for index, (samples, frames, _) in enumerate(clips)
    ]
    with caplog.at_level(logging.WARNING):
        actual = recogniser.decode(segments)
    assert ("stream is used" in caplog.text) == (layout in ("audio", "video"))
    expected = recogniser.decode(utterances)
    assert not actual.failures
    for name, (_, _, words) in zip(expected, clips, strict=True):
        assert get_texts(actual[name]) == get_texts(expected[name])
        # The synthetic phones b, m and p look alike, as do d and n.
        equivalents = str.maketrans("mpn", "bbd") if layout == "video" else {}
        sentence = " ".join(get_texts(actual[name]))
        assert sentence.translate(equivalents) == " ".join(words).translate(equivalents)
        if layout == "audio":
            assert actual[name] == expected[name]
        else:  # The tracker's detections fall on other frames of the long video.
            time_errors = abs(get_times(actual[name]) - get_times(expected[name]))
            assert time_errors.max() <= 1 / FRAME_RATE


@pytest.mark.parametrize("layout", ["video", "one file", "two files", "two files, audio unused"])
def test_segment_has_the_visual_features_of_its_frames(layout, clips):
    samples, frames, _ = clips[0]
    audio_start = 0 if layout == "video" else 0.4
    late_samples = samples[round(audio_start * SAMPLE_RATE) :]
    write_lossless_video(
        "a.mkv", frames, late_samples if layout == "one file" else None, audio_start
    )
    audio_arguments = {}
    if layout.startswith("two files"):
        soundfile.write("a.wav", late_samples, SAMPLE_RATE)
        audio_arguments = {"audio": "a.wav", "audio_offset": audio_start}
    segment = htkav.Utterance.from_paths(  # Frames 15 to 34. Its times are on the audio's clock.
        "segment", video="a.mkv", start=0.6 - audio_start, end=1.4 - audio_start, **audio_arguments
    )
    clip = create_utterance(
        "clip", samples[15 * SAMPLES_PER_FRAME : 35 * SAMPLES_PER_FRAME], frames[15:35]
    )
    audio_kind = "mfcc" if layout in ("one file", "two files") else "none"
    config = htkav.FeatureConfig(audio=audio_kind, visual="dct:10", mouth="none")
    features = htkav.extract_features([segment, clip], config)
    actual, expected = (features.read_parameters(u, "visual").values for u in features.corpus)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_segment_beyond_its_recording_is_a_failure(audio_recogniser, clips):
    soundfile.write("a.wav", clips[0][0], SAMPLE_RATE)
    whole = htkav.Utterance.from_paths("whole", audio="a.wav")
    beyond = htkav.Utterance.from_paths("beyond", audio="a.wav", start=60, end=62)
    result = audio_recogniser.decode([whole, beyond])
    assert list(result.failures) == ["beyond"]
    assert get_texts(result["whole"]) == clips[0][2]


def test_concurrent_decoding_matches_sequential_decoding(recogniser, labelled_corpus, monkeypatch):
    subsets = [labelled_corpus[start : start + 2] for start in (0, 2, 4)]
    expected = [dict(recogniser.decode(subset)) for subset in subsets]
    barrier = threading.Barrier(len(subsets), timeout=60)

    def decode_subset(subset):
        barrier.wait()
        return dict(recogniser.decode(subset))

    def fail_on_call(*arguments):
        raise AssertionError(f"the working directory or the environment is modified: {arguments}")

    with monkeypatch.context() as patch, ThreadPoolExecutor(len(subsets)) as executor:
        for name in ("chdir", "fchdir", "putenv", "unsetenv"):  # `os.environ` calls the last two.
            patch.setattr(os, name, fail_on_call)
        actual = list(executor.map(decode_subset, subsets))
    assert actual == expected
    assert all(words for result in actual for words in result.values())


def test_failures_belong_to_one_call(audio_recogniser, labelled_corpus):
    corrupt = htkav.Utterance.from_paths("corrupt", audio=create_file("corrupt.wav", "no audio"))
    valid = labelled_corpus[0]
    runtime = htkav.Runtime()
    first = audio_recogniser.decode([corrupt, valid], runtime=runtime)
    second = audio_recogniser.decode(valid, runtime=runtime)
    assert list(first.failures) == ["corrupt"]
    assert first["corrupt"] == []
    assert second.failures == audio_recogniser.failures == {}
    assert second[valid.id] == first[valid.id]


def test_decode_leaves_no_file(recogniser, labelled_corpus, corpus, av_model, monkeypatch):
    temporary_directory = Path("tmp").absolute()
    temporary_directory.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    expected = list_paths(corpus, av_model)
    assert not recogniser.decode(labelled_corpus[:2]).failures
    assert list_paths(corpus, av_model) == expected
    assert list(Path.cwd().rglob("*")) == [temporary_directory]


@pytest.mark.parametrize(("kind", "dimension"), [("MFCC_0_D_A", 39), ("PLP_0_D_Z", 26)])
def test_compute_mfcc_matches_hcopy(kind, dimension, clips):
    samples = clips[0][0]
    soundfile.write("a.wav", samples, SAMPLE_RATE)
    create_file("hcopy.conf", Templates().render("hcopy.conf", kind=kind))
    run_tool_line("HCopy -F WAV -C hcopy.conf a.wav a.htk")
    actual = htkav.compute_mfcc(samples, sample_rate=SAMPLE_RATE, kind=kind)
    assert actual.shape == ((len(samples) - 400) // 160 + 1, dimension)
    np.testing.assert_array_equal(actual, read_parameters("a.htk").values)


def test_track_mouth_takes_a_path_or_frames(corpus):
    path = corpus / "speaker1/take20.mp4"
    frames = np.array([frame.image for frame in read_video(path)])
    expected = htkav.track_mouth(str(path))
    actual = htkav.track_mouth(frames, frame_rate=FRAME_RATE)
    assert expected.crops.shape == (len(frames), 72, 64)
    np.testing.assert_array_equal(actual.crops, expected.crops)
    np.testing.assert_allclose(actual.times, expected.times)
    colour_track = htkav.track_mouth(path, crop="32x24", colour=True)
    assert colour_track.crops.shape == (len(frames), 24, 32, 3)


def test_track_mouth_raises_without_a_face():
    with pytest.raises(htkav.HtkavError, match="no face"):
        htkav.track_mouth(np.zeros((5, 120, 160), np.uint8))


@pytest.mark.parametrize(
    "kind",
    [
        *("dct", "dct:2/4", "dwt:2/4", "energy", "pixels", "resized", "resized-dwt", "diff"),
        *("flow", "blocks", "shape", "supervised", "green", "dct:10+flow-y:5"),
    ],
)
def test_every_visual_kind_gives_a_vector_for_each_crop(kind, colour_crops):
    values = htkav.compute_visual_features(colour_crops, kind=kind)
    assert (values.ndim, len(values), values.dtype) == (2, len(colour_crops), np.float32)
    assert np.isfinite(values).all()
    assert values.std(axis=0).max() > 0


def test_array_functions_reproduce_extracted_visual_features(clips):
    samples, frames, _ = clips[0]
    kind = "dct:10+flow-y:5"
    utterance = create_utterance("u1", samples, frames)
    features = htkav.extract_features(utterance, htkav.FeatureConfig(visual=kind))
    expected = features.read_parameters(features.corpus[0], "visual").values
    track = htkav.track_mouth(frames, frame_rate=FRAME_RATE)
    values = htkav.compute_visual_features(track.crops, kind=kind)
    audio_times = 0.0125 + 0.01 * np.arange(len(expected))
    actual = htkav.interpolate_frames(values, track.times[track.has_face], audio_times)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_shape_kinds_refuse_grey_crops(colour_crops):
    with pytest.raises(htkav.HtkavError, match="RGB"):
        htkav.compute_visual_features(colour_crops[..., 0], kind="shape")
