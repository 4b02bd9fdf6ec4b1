"""Models that were trained outside htkav."""

import re

from support import create_file, measure_wer, run_htkav, run_tool_line

from htkav.formats.textgrid import read_textgrid


def test_external_models_give_the_same_alignment(monophone_model, corpus):
    create_file("lab/hmmdefs", (monophone_model / "hmmdefs").read_text().replace('"sil"', '"SIL"'))
    run_tool_line(f"HDMan dict {corpus}/dict")
    arguments = corpus / "test.scp", "--labels", corpus / "words.mlf", "--format", "textgrid"
    run_htkav(
        "align",
        "lab",
        *arguments,
        "--dict",
        "dict",
        "-C",
        monophone_model / "hcopy.conf",
        "-o",
        "external",
    )
    run_htkav("align", monophone_model, *arguments, "-o", "native")
    external, native = (
        read_textgrid(f"{name}/speaker1/take20.TextGrid") for name in ("external", "native")
    )
    assert external == native
    assert (len(external["words"]), len(external["phones"])) == (3, 12)


def test_an_imported_model_decodes_and_aligns_training_data(triphone_model, corpus, feats):
    for name in ("hmmdefs", "hmmlist", "dict"):
        create_file(f"lab/{name}", re.sub(r"\bsil\b", "SIL", (triphone_model / name).read_text()))
    configs = "-C", triphone_model / "hcopy.conf", "-C", triphone_model / "hvite.conf"
    run_htkav("import", "lab", "--dict", "lab/dict", *configs, "-o", "imported")
    labels = corpus / "words.mlf"
    assert measure_wer("imported", corpus / "test.scp", labels) < 5
    options = "--labels", labels, "--grammar", corpus / "grammar", "--modality", "visual"
    run_htkav(
        "train", feats / "train", *options, "--guide", "imported", "--reduce", "wlda", "-o", "m"
    )
    assert measure_wer("m", feats / "test", labels) < 50
