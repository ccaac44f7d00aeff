"""Help for a misspelt name."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 12


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A tail for an error message: the nearest choice, or else the first few."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(str(word).casefold(), by_folded, n=1):
        return f"; did you mean {by_folded[close[0]]!r}?"
    listed = ", ".join(map(repr, list(by_folded.values())[:_MOST_LISTED]))
    more = ", …" if len(by_folded) > _MOST_LISTED else ""
    return f"; choose from {listed}{more}" if listed else ""
