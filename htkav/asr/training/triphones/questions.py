"""The classes of phones that decision trees may ask about."""

from collections.abc import Mapping

from htkav.formats.models import Hmm
from htkav.hmm.editing.clustering import cluster_states

_VOWELS = {
    "front": "iy ih ey eh ae ia ea",
    "central": "ah ax ix er axr",
    "back": "uw ux uh ow ao aa oh ua",
    "diphthong": "ay aw oy ey ow ia ea ua",
}
_MANNERS = {
    "stop": "p b t d k g dx q",
    "nasal": "m n ng em en nx",
    "fricative": "f v th dh s z sh zh hh hv",
    "affricate": "ch jh",
    "liquid": "l r el",
    "glide": "w y",
}
ARPABET = {
    **_VOWELS,
    **_MANNERS,
    "vowel": " ".join(_VOWELS.values()),
    "consonant": " ".join(_MANNERS.values()),
    "high": "iy ih ix uw ux uh y w",
    "mid": "ey eh ah ax er axr ow",
    "low": "ae aa ao oh ay aw",
    "rounded": "uw ux uh ow ao oh oy w",
    "long": "iy ey aa ao ow uw er ay aw oy",
    "short": "ih eh ae ah uh oh ax ix",
    "reduced": "ax ix axr el em en",
    "ends_front": "iy ey ay oy y",
    "ends_back": "uw ow aw w",
    "rhotic": "r er axr",
    "approximant": "l r el w y",
    "sonorant": "m n ng em en nx l r el w y",
    "sibilant": "s z sh zh ch jh",
    "voiced_stop": "b d g dx",
    "voiceless_stop": "p t k q",
    "voiced_fricative": "v dh z zh jh",
    "voiceless_fricative": "f th s sh ch hh",
    "voiceless": "p t k q f th s sh ch hh",
    "labial": "p b m em f v w",
    "bilabial": "p b m em",
    "labiodental": "f v",
    "dental": "th dh",
    "alveolar": "t d dx n en nx s z l el",
    "palatal": "sh zh ch jh y",
    "velar": "k g ng",
}
_MIN_ARPABET_FRACTION = 0.8  # Of a phone set that counts as ARPAbet.
_MIN_ARPABET_PHONES = 20  # Fewer may be any alphabet's letters.


def _create_arpabet_classes(units: Mapping[str, str]) -> dict[str, list[str]]:
    symbols = {name: unit.lower().rstrip("012") for name, unit in units.items()}
    classes = {name: set(text.split()) for name, text in ARPABET.items()}
    known = (classes["vowel"] | classes["consonant"]) & set(symbols.values())
    min_count = max(_MIN_ARPABET_FRACTION * len(set(symbols.values())), _MIN_ARPABET_PHONES)
    if len(known) < min_count or not known & classes["vowel"]:
        return {}
    classes |= {f"any_{phone}": {phone} for phone in sorted(known)}
    members = {
        key: [name for name in symbols if symbols[name] in phones]
        for key, phones in classes.items()
    }
    return members | {
        f"stress{n}": [k for k, unit in units.items() if unit[-1] == n] for n in "012"
    }


def _derive_classes(models: Mapping[str, Hmm]) -> dict[str, list[str]]:
    """Return every cluster that forms as the phones' middle states merge, nearest first."""
    names = list(models)
    states = [hmm.states[len(hmm.states) // 2] for hmm in models.values()]
    partitions = (cluster_states(states, [0] * len(names), count=n) for n in range(2, len(names)))
    clusters = dict.fromkeys(
        tuple(sorted(cluster)) for partition in partitions for cluster in partition
    )
    return {
        f"like{n}": [names[index] for index in cluster] for n, cluster in enumerate(clusters, 1)
    }


def create_phone_classes(
    units: Mapping[str, str], models: Mapping[str, Hmm]
) -> dict[str, list[str]]:
    """Return classes of model names: phonetic ones for ARPAbet, or else from the `models`."""
    classes = _create_arpabet_classes(units) or _derive_classes(
        {name: models[name] for name in units}
    )
    classes |= {f"is_{name}": [name] for name in units}
    distinct: dict[frozenset[str], str] = {}
    for key, members in classes.items():
        distinct.setdefault(frozenset(members), key)
    return {key: classes[key] for members, key in distinct.items() if members}
