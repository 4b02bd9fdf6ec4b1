"""Phonetic questions for decision tree clustering."""

from htkav.asr.training.triphones.questions import create_phone_classes


def test_arpabet_questions_are_independent_of_case_and_stress():
    names = ["AA1", "AA0", "IY1", "UW1", *map(str.upper, "bdfgklmnprstvwyz"), "NG", "SH"]
    classes = create_phone_classes({name: name for name in names}, {})
    assert classes["nasal"] == ["M", "N", "NG"]
    assert classes["stress1"] == ["AA1", "IY1", "UW1"]
