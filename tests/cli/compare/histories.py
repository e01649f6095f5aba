"""Invented histories of nightly records. None of these figures was measured."""

import datetime
import random

from records import on, record


def date_of(night):
    """Night 0 is the first of January, 2025."""
    return f"{datetime.date(2025, 1, 1) + datetime.timedelta(night)}T02:00:00Z"


def nightly(speeds, first=0, host="rig", **details):
    """A record for each night, with 0.3% of noise."""
    noise = random.Random(len(speeds))
    runs = [on(record(speed * noise.gauss(1, 0.003), **details), host) for speed in speeds]
    for night, run in enumerate(runs, first):
        run["environment"]["date"] = date_of(night)
    return runs


def with_strays(speeds):
    return [speed * (0.7 if night in (11, 47) else 1) for night, speed in enumerate(speeds)]


def step(ratio=0.92):
    """Night 40 is the first at the new level."""
    return with_strays([100] * 40 + [100 * ratio] * 20)


def drift():
    """It loses 0.25% a night from night 30 on, and 7.5% in all."""
    return with_strays([100 - 0.25 * max(night - 29, 0) for night in range(60)])


def failed(night, **details):
    (run,) = nightly([1], night, **details)
    failure = {"exit_status": 3, "message": "the card fell off the bus"}
    return run | {"complete": False, "images_per_sec": 0, "step_seconds": [], "failure": failure}
