"""The one error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the place."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown `name`: the nearest known name, else the choices."""
    by_folded = {choice.casefold(): choice for choice in known}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return f"did you mean {by_folded[nearest[0]]!r}?"
    choices = list(by_folded.values())
    return "choose from " + ", ".join(choices[:12]) + (", ..." if len(choices) > 12 else "")
