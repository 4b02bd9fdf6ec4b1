"""Training on parameter files from another front end."""

from pathlib import Path

from support import create_file, measure_wer, read_mlf_words, run_htkav

from htkav.formats.parameters import read_parameters, write_parameters
from htkav.formats.script import read_script


def test_training_accepts_external_parameter_files_and_special_words(train, corpus, feats):
    for name in read_script(feats / "train/audio.scp"):
        parameters = read_parameters(name)
        target = create_file(Path("lab files", *Path(name).parts[-2:]).with_suffix(".mfc"), "")
        kind = parameters.kind.remove_qualifiers("DAZ").add_qualifiers("CK")
        statics = parameters._replace(values=parameters.values[:, :13], kind=kind)
        write_parameters(target, statics, byte_order="little")
    special_words = {
        "bada": "3",
        "mani": "l'été",
        "sufo": "a.b(c)",
        "fine": "Dosu",
        "pemo": "$(x);*",
    }
    references = read_mlf_words(corpus / "words.mlf").items()
    lines = (
        " ".join([name[2:-4], *(special_words.get(word, word) for word in words)])
        for name, words in references
    )
    train(source="lab files", labels=create_file("text", "\n".join(lines)))
    assert measure_wer("m", "lab files", "text") < 5
    vocabulary = {word for words in read_mlf_words("rec.mlf").values() for word in words}
    assert set(special_words.values()) <= vocabulary
    result = run_htkav("decode", "m", corpus / "test.scp", "-o", "x", status=1)
    assert "needs such files" in result.err
