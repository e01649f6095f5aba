"""Times the contenders in turns, so that a drift in the machine's speed falls on all alike."""

from collections.abc import Callable
from dataclasses import dataclass, field

from peer.error import PeerError
from peer.job import Sample

OURS = "cnnbench"
# The timed batches and the warm-up batches of a first run, which only sizes the later ones.
TRIAL = (3, 2)
Measure = Callable[[int, int], Sample]


@dataclass
class Contender:
    name: str
    measure: Measure
    trial: Sample | None = None
    samples: list[Sample] = field(default_factory=list)
    error: str | None = None


def batch_counts(images_per_sec: float, batch_size: int, seconds: float) -> tuple[int, int]:
    """Timed batches that fill `seconds`, and warm-up batches to wake an idle device before them."""
    batches = max(2, round(seconds * images_per_sec / batch_size))
    return batches, max(2, batches // 4)


def _take_turn(contender: Contender, batch_size: int, seconds: float) -> None:
    try:
        if contender.trial is None:
            contender.trial = contender.measure(*TRIAL)
        else:
            rate = [contender.trial, *contender.samples][-1].images_per_sec
            contender.samples.append(contender.measure(*batch_counts(rate, batch_size, seconds)))
    except PeerError as error:
        if contender.name == OURS:
            raise
        contender.error = str(error)


def alternate(
    contenders: list[Contender],
    batch_size: int,
    rounds: int,
    seconds: float,
    progress: Callable[[str], None],
) -> None:
    # All set-up ends first, one at a time, so that no compiler disturbs a search or a timing.
    for contender in contenders:
        if contender.trial is None:
            progress(f"setting up {contender.name}")
            _take_turn(contender, batch_size, seconds)
    for index in range(rounds):
        progress(f"round {index + 1} of {rounds}")
        first = index % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            if contender.error is None:
                _take_turn(contender, batch_size, seconds)
