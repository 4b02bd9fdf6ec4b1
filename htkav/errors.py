"""User-facing exceptions, and helpers that format their messages."""

import contextlib
from collections.abc import Collection, Iterator, Sequence


class HtkavError(Exception):
    """Invalid input. The message names the file and the cause; `code` is HTK's error code."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class FatalError(HtkavError):
    """An error that is not specific to one utterance, and so aborts the command."""


class WriteError(FatalError):
    """A file cannot be written."""


class DependencyError(FatalError):
    """A required library is missing or incomplete."""


class ToolError(HtkavError):
    """An HTK tool failed. Its working directory is kept, so that the command can be replayed."""


@contextlib.contextmanager
def prefix_errors(origin: object) -> Iterator[None]:
    """Prefix the message of a non-fatal `HtkavError` raised in the block with `origin`."""
    try:
        yield
    except HtkavError as error:
        if isinstance(error, FatalError) or str(error).startswith(str(origin)):
            raise
        raise HtkavError(f"{origin}: {error}", error.code) from None


def raise_all(messages: Sequence[str]) -> None:
    """Raise one error that lists all of `messages`, unless it is empty."""
    if len(messages) > 1:
        raise HtkavError("\n  ".join([f"{len(messages)} errors:", *messages]))
    if messages:
        raise HtkavError(messages[0])


def refuse_options(reason: str, **options: object) -> None:
    """Raise `HtkavError` for the first of `options` that is given, as it would have no effect."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise HtkavError(f"--{name.replace('_', '-')} has no effect, as {reason}")


def suggest_name(name: str, candidates: Collection[str]) -> str:
    """Return a message suffix that names the candidate closest to `name`, or an empty string."""
    import difflib

    by_casefold = {candidate.casefold(): candidate for candidate in candidates}
    if name.casefold() in by_casefold:
        return f' (it differs only in case from "{by_casefold[name.casefold()]}")'
    close_matches = difflib.get_close_matches(name.casefold(), by_casefold, n=1, cutoff=0.7)
    return f' (did you mean "{by_casefold[close_matches[0]]}"?)' if close_matches else ""


def format_list(names: Sequence[str], limit: int = 8) -> str:
    """Join the first `limit` of `names` with commas, and append the count of the remainder."""
    suffix = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + suffix
