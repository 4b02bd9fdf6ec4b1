"""The options that the training tools share."""

import math

from htkav.errors import HtkavError
from htkav.formats.models import MIN_WEIGHT
from htkav.hmm.training.update import UpdateConfig
from htkav.tools.common.invocation import ToolInvocation

UPDATE_OPTIONS = """
    -u s        Update only these: t(ransitions), m(eans), v(ariances), w(eights)
    -v f        Minimum variance, in streams that have no varFloor macro
    -w f        Minimum mixture weight, in units of 1e-5
"""
_MAX_RETRY_COUNT = 1000


def parse_update_config(
    invocation: ToolInvocation,
    *,
    default_min_variance: float = 0.0,
    min_examples: int = 1,
    extra_flags: str = "",
) -> UpdateConfig:
    """Parse -u, -v and -w. `extra_flags` are further letters of -u that the caller handles."""
    update_flags = invocation.get_string("u", "tmvw")
    if unknown := set(update_flags) - set("tmvw" + extra_flags):
        raise invocation.usage.create_error(
            f"-u {update_flags}: the flag {min(unknown)} is not supported by {invocation.tool}"
        )
    return UpdateConfig(
        means="m" in update_flags,
        variances="v" in update_flags,
        weights="w" in update_flags,
        transitions="t" in update_flags,
        min_variance=invocation.get_float("v", default_min_variance),
        min_weight=invocation.get_float("w") * MIN_WEIGHT,
        min_examples=min_examples,
    )


def check_segment_count(invocation: ToolInvocation, segment_count: int, error_code: int) -> None:
    """Raise `HtkavError` with `error_code` if there are fewer usable segments than -m requires."""
    min_segment_count = max(invocation.get_integer("m", 3), 1)
    if segment_count < min_segment_count:
        name = invocation.get_string("l", invocation.arguments[0])
        reason = f"has {segment_count} usable segments, but -m requires {min_segment_count}"
        raise HtkavError(f"{name}: {reason}", error_code)


def parse_beams(invocation: ToolInvocation) -> list[float]:
    """Parse `-t beam [step limit]` into the beam widths to try, in increasing order."""
    beam, step, limit = [*map(float, invocation.get_values("t")), 0.0, 0.0, 0.0][:3]
    if beam <= 0:
        return [math.inf]
    retry_count = min(int((limit - beam) / step + 1e-9), _MAX_RETRY_COUNT) if step > 0 else 0
    return [beam + step * retry for retry in range(max(retry_count, 0) + 1)]
