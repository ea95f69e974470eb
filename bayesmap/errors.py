"""The one exception that stands for a mistake in the user's input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake that the user can put right. The message names the value and the remedy."""


@contextmanager
def located(place: object, caught: type[ValueError] = InputError) -> Iterator[None]:
    """A context that turns an error of the kind `caught` into an `InputError` that begins with the `place`."""
    try:
        yield
    except caught as error:
        raise InputError(f"{place}: {error}") from None


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a `name` that is not among the `choices`, with the nearest of them as a suggestion."""
    spelling = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(name.lower(), spelling, n=1)
    hints = [f"Did you mean '{spelling[nearest[0]]}'?"] if nearest else []
    if spelling and (len(spelling) <= 12 or not nearest):
        hints.append(f"The choices are: {', '.join(list(spelling.values())[:40])}.")
    return InputError(" ".join([f"unknown {kind} '{name}'.", *hints]))
