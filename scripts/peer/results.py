"""The result of a timing, as plain values and as text."""

import json
import re
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from peer.model import Json
from peer.rounds import Contender


class Peers(NamedTuple):
    key: str  # of their rows in a result
    title: str
    one: str


PYTORCH = Peers("pytorch", "PyTorch", "PyTorch variant")
RUNTIMES = Peers("runtimes", "runtime", "runtime")


def _row(contender: Contender) -> Json:
    if contender.error is not None:
        return {"name": contender.name, "error": contender.error}
    rates = [sample.images_per_sec for sample in contender.samples]
    return {
        "name": contender.name,
        "images_per_sec": median(rates),
        "round_images_per_sec": rates,
        "peak_memory_bytes": max(sample.peak_memory_bytes for sample in contender.samples),
        "setup_seconds": median(sample.setup_seconds for sample in contender.samples),
        **contender.samples[-1].details,
    }


def summarise(
    ours: Contender, peers: list[Contender], kind: Peers = PYTORCH, zoo: Sequence[Contender] = ()
) -> Json:
    """A ratio is our median over a peer's, so above 1 we are faster. `zoo` is no peer."""
    our_row, rows = _row(ours), [_row(peer) for peer in peers]
    finished = [row for row in rows if "error" not in row]
    for row in finished:
        row["ratio"] = our_row["images_per_sec"] / row["images_per_sec"]
    best = min(finished, key=lambda row: row["ratio"]) if finished else {}
    return {
        "cnnbench": our_row,
        **({"zoo": [_row(model) for model in zoo]} if zoo else {}),
        kind.key: rows,
        "best": best.get("name"),
        "ratio_to_best": best.get("ratio"),
    }


def _line(row: Json) -> str:
    if "error" in row:
        return f"{row['name']:<23} failed: {row['error']}"
    rates = row["round_images_per_sec"]
    spread = f"{min(rates):.2f} to {max(rates):.2f}"
    ratio = f"{row['ratio']:.2f}x" if "ratio" in row else ""
    note = "  (not all in CUDA graphs)" if row.get("cudagraph_skips") else ""
    return (
        f"{row['name']:<23}{row['images_per_sec']:>12.2f}{spread:>26}"
        f"{row['peak_memory_bytes'] / 1e6:>9.0f}{ratio:>11}{note}"
    ).rstrip()


def table(result: Json, kind: Peers = PYTORCH) -> list[str]:
    config = result["config"]
    config = config | {"optimizer": "inference"} if config.get("forward_only") else config
    lines = [
        "{model}, batch {batch_size}, {precision}, {optimizer}".format_map(config)
        + f", on {result['processor']}",
        f"{'':<23}{'images/sec':>12}{'range':>26}{'peak MB':>9}{'our ratio':>11}",
        *(_line(row) for row in [result["cnnbench"], *result.get("zoo", []), *result[kind.key]]),
    ]
    if result["best"] is None:
        return [*lines, f"No {kind.one} finished."]
    verdict = f"cnnbench runs at {result['ratio_to_best']:.2f}x the best {kind.title}, "
    verdict += result["best"]
    failed = sum("error" in row for row in result[kind.key])
    return [*lines, verdict + (f"; {failed} failed and might be faster." if failed else ".")]


def json_text(result: Json) -> str:
    """Absolute paths are cut to their last part, so that a result can be published."""
    return re.sub(r"""(?<![\w./])/(?:[^\s/"':\\]+/)+""", "", json.dumps(result, indent=2)) + "\n"
