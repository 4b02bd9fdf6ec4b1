"""Inputs for which HTK 3.4.1 computes a wrong result, crashes, or rejects a valid file."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pytest
import soundfile
from comparing import assert_files_equal
from random_labs import create_training_data
from support import (
    create_file,
    create_mlf,
    create_random_models,
    enumerate_paths,
    read_mlf_words,
    run_tool_line,
    write_frames,
)

from htkav.formats.config import read_config
from htkav.formats.dictionary import read_dictionary
from htkav.formats.labels import read_labels, read_mlf
from htkav.formats.model_reader import read_models
from htkav.formats.model_writer import write_models
from htkav.formats.models import Array, Gaussian, Mixture
from htkav.formats.parameters import read_parameters
from htkav.utils.files import use_working_directory

TRAIN_COMMAND = "HERest -H mmf -I mlf -S scp -M out list"
ALIGN_COMMAND = "HVite -a -H mmf -I mlf -l * -i rec dict list"
SAMPLES = (3000 * np.random.default_rng(0).normal(size=4000)).astype(np.int16)


@pytest.fixture
def phone_models():
    Path("out").mkdir()
    create_file("dict", "a a\nb b\nc c\nsp sp\n")
    return create_training_data(np.random.default_rng(0), stream_counts=[1], component_counts=[1])


def run_hcopy(source_path="a.wav", settings="", kind="MFCC_E", error_code=None):
    create_file(
        "config", f"SOURCEFORMAT = WAV\nTARGETKIND = {kind}\nTARGETRATE = 100000\n{settings}"
    )
    return run_tool_line(f"HCopy -C config {source_path} a.mfc", error_code)


def extract_features(source_path="a.wav", settings="", kind="MFCC_E"):
    run_hcopy(source_path, settings, kind)
    return read_parameters("a.mfc").values


@pytest.fixture
def baseline_features():
    soundfile.write("a.wav", SAMPLES, 16000)
    return extract_features()


def run_hresults(references, hypotheses, options=""):
    create_mlf("ref", references)
    create_mlf("rec", hypotheses, "rec")
    create_file("list", "a\n")
    return run_tool_line(f"HResults {options} -I ref list rec").out


def test_empty_hypothesis_counts_as_deletions():
    assert "H=1, D=2, S=0, I=0, N=3" in run_hresults({"x": "a", "y": "a a"}, {"x": "a", "y": ""})


def test_empty_reference_counts_insertions():
    assert "H=1, D=0, S=0, I=1, N=1" in run_hresults({"x": "a", "y": ""}, {"x": "a", "y": "a"})


def test_long_sentence_is_aligned():
    assert "D=1, S=0, I=0, N=1500" in run_hresults({"x": "a " * 1500}, {"x": "a " * 1499}, "-t")


def test_undecodable_utterance_is_reported(phone_models):
    write_frames("x0.usr", np.zeros((1, 4)))
    assert "x0.usr is skipped" in run_tool_line(f"{ALIGN_COMMAND} x0.usr x1.usr").err
    assert list(read_mlf_words("rec")) == ["*/x1.rec"]
    create_file("grammar", "( a b c )")
    run_tool_line("HParse grammar net")
    assert "x0.usr" in run_tool_line("HVite -w net -H mmf -l * -i rec dict list x0.usr").err
    assert read_mlf_words("rec") == {"*/x0.rec": []}


def test_two_stream_likelihood_is_exact_with_a_repeated_model():
    rng = np.random.default_rng(1)
    models = create_random_models(rng, {"a": 1, "b": 1}, (2, 1))
    frames = rng.normal(size=(6, 3))
    paths = enumerate_paths([models.logical[name] for name in "aba"], frames)
    expected_score = np.log(sum(probability for probability, _ in paths)) / 6
    create_file("list", "a\nb\n")
    create_file("scp", "x.usr\n")
    create_mlf("mlf", {"x": "a b a"})
    directories = ("two_streams", "three_streams")
    scores = []
    for directory in directories:
        Path(directory).mkdir()
        write_models("mmf", models)
        write_frames("x.usr", frames)
        stdout = run_tool_line(TRAIN_COMMAND.replace("out", f"{directory} -T 1 -m 1 -c 50")).out
        scores.append(float(stdout.split("average log prob per frame =")[1].split()[0]))
        for state in models.get_states():  # Add a stream whose density at 0 is 1.
            gaussian = Gaussian(Array(np.zeros(1)), Array(np.array([0.5 / np.pi])))
            state.streams.append(Mixture([1.0], [gaussian]))
        models.widths = (*models.widths, 1)
        frames = np.pad(frames, ((0, 0), (0, 1)))
    assert scores == pytest.approx([expected_score, expected_score], abs=1e-4)
    states = [read_models(f"{directory}/mmf").logical["a"].states[0] for directory in directories]
    means = [state.streams[0].components[0].mean.values for state in states]
    np.testing.assert_allclose(*means, atol=1e-5)


def test_skipped_utterance_is_reported_and_skipping_all_is_an_error(phone_models):
    write_frames("x0.usr", np.zeros((1, 4)))
    assert "x0.usr is skipped" in run_tool_line(TRAIN_COMMAND).err
    run_tool_line("HERest -H mmf -I mlf -M out list x0.usr", 7324)


def test_empty_transcription_is_an_error(phone_models):
    create_mlf("mlf", {"x0": ""})
    assert "x0.lab" in run_tool_line("HERest -H mmf -I mlf -M out list x0.usr", 7321).err


@pytest.mark.parametrize(
    "line",
    [
        TRAIN_COMMAND,
        f"{ALIGN_COMMAND} x0.usr",
        *(f"{tool} -H mmf -M out -S scp a" for tool in ("HCompV", "HRest", "HInit")),
    ],
)
def test_nan_error_reports_file_and_frame(phone_models, line):
    values = read_parameters("x0.usr").values
    values[7, 1] = np.nan
    write_frames("x0.usr", values)
    assert "x0.usr: frame 7" in run_tool_line(line, 6350).err


def test_constant_column_is_an_error(phone_models):
    write_frames("x0.usr", np.arange(40).reshape(10, 4) * [1, 0, 1, 1])
    assert "component 2" in run_tool_line("HCompV -H mmf -M out a x0.usr", 2021).err


@pytest.mark.parametrize("kind", ["MFCC_E", "LPC_E", "LPCEPSTRA", "PLP_0"])
def test_digital_silence_features_are_bounded(kind):
    soundfile.write("a.wav", np.append(0 * SAMPLES, SAMPLES), 16000)
    assert abs(extract_features(kind=kind, settings="ENORMALISE = F")).max() < 200


def test_channels_in_opposite_phase_do_not_cancel(baseline_features):
    soundfile.write("a.wav", np.column_stack([SAMPLES, -SAMPLES]), 16000)
    np.testing.assert_allclose(extract_features(), baseline_features)


def test_wrong_sourcerate_is_an_error(baseline_features):
    assert "16000 Hz" in run_hcopy(settings="SOURCERATE = 1250", error_code=6270).err


def test_sample_rate_round_trips_through_htk_format():
    soundfile.write("a.wav", SAMPLES, 44100)
    run_tool_line("HCopy -F WAV a.wav a.htk")
    run_tool_line("HCopy -O WAV a.htk b.wav")
    assert soundfile.info("b.wav").samplerate == 44100


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("MFCC_E_C", ""), ("MFCC_E_K", "SAVEWITHCRC = F"), ("LPREFC", "SAVECOMPRESSED = T")],
)
def test_compressed_and_checksummed_files_round_trip(baseline_features, kind, settings):
    expected = extract_features(kind=kind.removesuffix("_C").removesuffix("_K"))
    np.testing.assert_allclose(extract_features(kind=kind, settings=settings), expected, atol=2e-3)


def test_module_prefixed_targetkind_is_applied(baseline_features):
    create_file("config", "HPARM: TARGETKIND = MFCC_E\nTARGETRATE = 100000\n")
    run_tool_line("HCopy -F WAV -C config a.wav b.mfc")
    np.testing.assert_allclose(read_parameters("b.mfc").values, baseline_features)


def test_truncated_file_is_an_error(phone_models):
    create_file("x0.usr", Path("x0.usr").read_bytes()[:-32])
    assert "x0.usr: is truncated" in run_tool_line(TRAIN_COMMAND, 6350).err


def test_stale_gconst_is_recomputed(phone_models):
    run_tool_line(f"{ALIGN_COMMAND} x0.usr")
    expected = Path("rec").read_text()
    lines = Path("mmf").read_text().splitlines()
    create_file("mmf", "\n".join("<GCONST> 99" if "GCONST" in line else line for line in lines))
    run_tool_line(f"{ALIGN_COMMAND} x0.usr")
    assert Path("rec").read_text() == expected


@pytest.mark.parametrize(
    "transform_text", [str.rstrip, lambda text: text.replace(".\n", ". \n"), "\ufeff".__add__]
)
def test_mlf_with_bom_or_whitespace_variants_is_read(transform_text):
    create_file("in", transform_text('#!MLF!#\n"*/x.lab"\n\'em\nit\'s\n.\n"*/y.lab"\nb\n.\n'))
    create_file("edit", "SO")
    run_tool_line("HLEd -l * -i out edit in")
    assert read_mlf_words("out") == {"*/x.lab": ["'em", "it's"], "*/y.lab": ["b"]}


def test_missing_mlf_entry_terminator_is_an_error():
    create_file("in", '#!MLF!#\n"*/x.lab"\na\n"*/y.lab"\nb\n.\n')
    create_file("edit", "")
    assert "in line 4" in run_tool_line("HLEd -i out edit in", 6551).err


def test_numeric_and_quoted_labels_round_trip():
    create_file("a.lab", '0 5 "a b"\n5 9 "12"\n')
    create_file("edit", "")
    run_tool_line("HLEd -b -X new edit a.lab")
    assert [label.name for label in read_labels("a.new")[0]] == ["a b", "12"]


def test_unsorted_non_ascii_dictionary_with_bom_is_read(phone_models):
    create_file("dict", "\ufeffzoë a\n中 b\nabc c")
    create_mlf("mlf", {"x0": "zoë 中 abc"})
    run_tool_line(f"{ALIGN_COMMAND} x0.usr")
    assert read_mlf_words("rec") == {"*/x0.rec": ["zoë", "中", "abc"]}
    create_file("wordlist", "zoë\nabc\nunknown\n")
    assert "unknown" in run_tool_line("HDMan -w wordlist new dict").err
    assert list(read_dictionary("new")) == ["abc", "zoë"]


def test_unknown_model_in_item_list_is_reported(phone_models):
    create_file("edit", "MU 2 {(a,typo).state[2].mix}")
    assert "typo" in run_tool_line("HHEd -H mmf -M out edit list").err


def test_hrest_updates_only_variances_when_file_and_model_names_differ(phone_models):
    write_models("other", phone_models, only=[("h", "a")])
    run_tool_line("HRest -u v -S scp -M out other")
    (old_hmm,) = read_models("other").get_hmms()
    (new_hmm,) = read_models("out/other").get_hmms()
    old, new = (hmm.states[0].streams[0].components[0] for hmm in (old_hmm, new_hmm))
    np.testing.assert_allclose(new.mean.values, old.mean.values)
    assert (new.variance.values != old.variance.values).all()


def test_long_paths_are_accepted(phone_models):
    run_tool_line(TRAIN_COMMAND)
    directory = Path(*["d" * 200] * 6)
    names = Path("scp").read_text().split()
    paths = [create_file(directory / name, Path(name).read_bytes()) for name in names]
    create_file("scp", "\n".join(map(str, paths)))
    run_tool_line(TRAIN_COMMAND.replace("out", str(directory)))
    run_tool_line(f"{ALIGN_COMMAND} -S scp")
    assert_files_equal(directory / "mmf", Path("out/mmf"))
    assert len(read_mlf("rec")) == len(names)


@pytest.mark.parametrize(
    ("file_format", "subtype"), [("WAV", "PCM_24"), ("WAV", "FLOAT"), ("WAVEX", "PCM_16")]
)
def test_wav_encodings_yield_equal_features(baseline_features, file_format, subtype):
    soundfile.write("a.wav", SAMPLES / 32768, 16000, subtype, format=file_format)
    np.testing.assert_allclose(extract_features(), baseline_features, atol=2e-3)


@pytest.mark.parametrize("declared_size", [None, 0, 0xFFFFFFFF, 0x7FFFF000])
def test_wav_with_odd_sized_chunk_or_placeholder_size_is_read(baseline_features, declared_size):
    content = Path("a.wav").read_bytes()
    extra_chunk = b"junk\3\0\0\0abc\0" if declared_size is None else b""
    size = len(content) - 44 if declared_size is None else declared_size
    data_chunk = b"data" + struct.pack("<I", size) + content[44:]
    create_file("a.wav", content[:36] + extra_chunk + data_chunk)
    np.testing.assert_allclose(extract_features(), baseline_features)


def test_audio_shorter_than_a_window_is_an_error():
    soundfile.write("a.wav", SAMPLES[:100], 16000)
    assert "a.wav: its 100 samples" in run_hcopy(error_code=6352).err


def test_config_with_bom_is_read_and_misspelt_setting_is_reported(baseline_features):
    create_file("config", "\ufeff" + Path("config").read_text() + "ENORMALIZE = F")
    assert 'did you mean "ENORMALISE"' in run_tool_line("HCopy -C config a.wav b.mfc").err
    np.testing.assert_allclose(read_parameters("b.mfc").values, baseline_features)


def test_alignment_skips_tee_model_of_any_name():
    write_models(
        "mmf", create_random_models(np.random.default_rng(0), {"a": 1, "gap": 1}, tees=["gap"])
    )
    create_file("list", "a\ngap\n")
    create_file("dict", "A a gap\n")
    create_mlf("mlf", {"x": "A A"})
    write_frames("x.usr", np.zeros((2, 2)))
    run_tool_line(f"{ALIGN_COMMAND} -m x.usr")
    labels = read_mlf("rec")[0].alternatives[0]
    end_times = [(label.name, label.end) for label in labels]
    assert end_times == [("a", 1e5), ("gap", 1e5), ("a", 2e5), ("gap", 2e5)]


def test_filter_runs_in_context_working_directory(baseline_features):
    create_file("data/b.gz", gzip.compress(Path("a.wav").read_bytes()))
    create_file("data/config", Path("config").read_text() + 'HWAVEFILTER = "gunzip -c $"')
    with use_working_directory(Path("data")):
        run_tool_line("HCopy -C config b.gz b.mfc")
    np.testing.assert_allclose(read_parameters("data/b.mfc").values, baseline_features)


def test_filter_does_not_evaluate_file_name(baseline_features):
    create_file("$(touch hit).gz", gzip.compress(Path("a.wav").read_bytes()))
    np.testing.assert_allclose(
        extract_features("'$(touch hit).gz'", 'HWAVEFILTER = "gunzip -c $"'), baseline_features
    )
    assert not Path("hit").exists()


def test_dither_is_small_and_deterministic(baseline_features):
    first, second = (extract_features(settings="ADDDITHER = 1") for _ in range(2))
    assert (first == second).all()
    assert 0 < abs(first - baseline_features).max() < 0.1


@pytest.mark.parametrize("arguments", ["triphones", "triphones output_list"])
def test_triphones_created_from_biphones_are_saved(arguments):
    biphones = create_random_models(np.random.default_rng(0), {"p-a": 3, "a+q": 3})
    write_models("mmf", biphones)
    create_file("list", "p-a\na+q\n")
    create_file("triphones", "p-a+q\n")
    create_file("edit", f"MT {arguments}\n")
    run_tool_line("HHEd -H mmf -w new edit list")
    expected_states = [*biphones.logical["p-a"].states[:1], *biphones.logical["a+q"].states[1:]]
    for pair in zip(read_models("new").logical["p-a+q"].states, expected_states, strict=True):
        means = (state.streams[0].components[0].mean.values for state in pair)
        np.testing.assert_allclose(*means, rtol=1e-5)
    assert Path("output_list").exists() == ("output_list" in arguments)


def test_variances_are_scaled_only_once():
    write_frames("a.usr", [[-2.0], [2.0]])
    create_file("a", "<CEPSNORM> <USER_Z>\n<VARIANCE> 1\n4\n")
    create_file("varscale", "<VARSCALE> 1\n1\n")
    create_file(
        "config", "TARGETKIND=USER_Z\nVARSCALEDIR=.\nVARSCALEMASK=%*\nVARSCALEFN=varscale\n"
    )
    run_tool_line("HCopy -C config a.usr a.once")
    run_tool_line("HCopy -C config a.once a.twice")
    assert read_parameters("a.twice").values.tolist() == [[-1], [1]]


def test_truncated_wav_is_an_error(baseline_features):
    create_file("a.wav", Path("a.wav").read_bytes()[:3000])
    assert "a.wav: is truncated" in run_hcopy(error_code=6253).err


def test_header_with_value_count_instead_of_frame_count_is_read():
    values = np.arange(150, dtype=">f4").reshape(50, 3)
    create_file("a.usr", struct.pack(">iihh", values.size, 50_000, 12, 9) + values.tobytes())
    assert (read_parameters("a.usr").values == values).all()


@pytest.mark.parametrize(("period", "sample_rate"), [(226, 44_100), (227, 44_100), (454, 22_050)])
def test_truncated_and_rounded_periods_map_to_exact_sample_rate(period, sample_rate):
    create_file("a.htk", struct.pack(">iihh", 10, period, 2, 0) + bytes(20))
    run_tool_line("HCopy -O WAV a.htk a.wav")
    assert soundfile.info("a.wav").samplerate == sample_rate


@pytest.mark.parametrize("line", ["#include extra", "# include extra # note", '#include "extra"'])
def test_config_include_directive_variants(line):
    create_file("extra", "NUMCEPS = 8\n")
    config = read_config(create_file("config", f"# include the deltas\n{line}\n"))
    assert config.get_integer("NUMCEPS") == 8
