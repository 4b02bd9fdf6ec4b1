"""The three phoneme-to-viseme maps of Ahmad's Table 3.1."""

from functools import cache

from htkav.errors import HtkavError

# Hazen's vowel classes. British oh, ia, ea and ua, and ix and ux, are added to the nearest class.
_VOWELS = "ax ih iy dx ix ia, ah aa, ae eh ay ey hh ea, aw uh uw ow ao w oy oh ua ux, er axr r, y"
_MAPS = {
    "hazen": "l el, s z epi tcl dcl n en, p b, m bcl pcl em, ch jh sh zh, t d th dh g k, "
    "ng gcl kcl, f v",
    "lewis": "p b m, f v, th dh, sh zh ch jh, w, s z, l, r, d t n g k ng hh",
    "yau": "p b m, f v, th dh, t d, k g ng, sh zh jh ch, s z, n l, r",
}


@cache
def _build_viseme_map(map_name: str) -> dict[str, str]:
    if map_name not in _MAPS:
        raise HtkavError(f'unknown viseme map "{map_name}"; expected one of {", ".join(_MAPS)}')
    groups = map(str.split, f"{_VOWELS}, {_MAPS[map_name]}".split(","))
    return {phone: f"v_{group[0]}" for group in groups for phone in group}


def get_viseme(phone: str, map_name: str) -> str:
    """Return the viseme of an ARPAbet `phone` in the map `map_name`, or `phone` if it has none.

    A viseme is named `v_` and the first phone of its class.
    """
    return _build_viseme_map(map_name).get(phone.lower().rstrip("012"), phone)
