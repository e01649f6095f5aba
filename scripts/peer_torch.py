#!/usr/bin/env python3
"""Judges cnnbench with PyTorch: repeats a dumped step, or times the same step beside it."""

import argparse
import importlib.util
import os
import platform
import shlex
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from peer import program, results
from peer.error import BAD_INPUT, FAILED, UNAVAILABLE, PeerError
from peer.flags import BUILT, add_timing_flags, exit_status, positive, publish, require_writable
from peer.job import Job, variants
from peer.model import Json
from peer.rounds import OURS, TRIAL, Contender, alternate
from peer.worker import Worker, allocator_settings

_SHARED_FLAGS = (
    "model",
    "data_name",
    "image_size",
    "batch_size",
    "device",
    "precision",
    "optimizer",
    "forward_only",
)
_say = partial(print, file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, dest="command")

    add = commands.add_parser("repeat", help="repeat a --dump_step file in fp64").add_argument
    add("dump", type=Path)
    add("--tolerance", type=positive(float), default=1e-5, help="default 1e-5")
    add("--device", choices=("cpu", "gpu"), default="cpu", help="where PyTorch runs")
    add("--cnnbench", type=Path, default=BUILT, help="unused: a dump holds its model")

    timing = commands.add_parser("time", help="time both sides in alternating rounds")
    add = timing.add_argument
    add("--model", required=True, help="a zoo model, a JSON file or an ONNX file")
    add("--data_name")
    add("--image_size")
    add("--device", choices=("cpu", "gpu"), required=True)
    add("--precision", choices=("fp32", "tf32", "fp16", "bf16"), help="default: cnnbench's")
    add("--optimizer", choices=("sgd", "momentum"), default="sgd")
    add("--forward_only", action="store_true", help="time inference, with folded batch norms")
    add("--variants", help=f"some of {', '.join(variants('gpu'))}; captured needs a GPU")
    add_timing_flags(timing)
    return parser


def _repeat(flags: argparse.Namespace) -> bool:
    from peer.repeat import repeat

    agrees, lines = repeat(flags.dump, flags.tolerance, flags.device)
    print(*lines, sep="\n")
    return agrees


def _chosen_variants(flags: argparse.Namespace) -> list[str]:
    known = variants(flags.device)
    chosen = flags.variants.split(",") if flags.variants else known
    if unknown := [name for name in chosen if name not in known]:
        message = f"no variant '{unknown[0]}' on the {flags.device}; there are {', '.join(known)}"
        raise PeerError(BAD_INPUT, message)
    return chosen


def _compare_speed(flags: argparse.Namespace) -> Json:
    names = _chosen_variants(flags)
    config = {name: getattr(flags, name) for name in _SHARED_FLAGS}
    model = program.export_model(flags.cnnbench, config)
    measure = partial(program.measure, flags.cnnbench, config)
    trial = measure(*TRIAL)
    precision, threads = (trial.details["config"][k] for k in ("precision", "num_intra_threads"))
    job = Job(
        model,
        flags.batch_size,
        flags.device,
        precision,
        flags.optimizer,
        threads,
        flags.forward_only,
    )
    ours = Contender(OURS, measure, trial)
    with ExitStack() as stack:
        workers = {name: stack.enter_context(closing(Worker(job, name))) for name in names}
        peers = [Contender(name, worker.measure) for name, worker in workers.items()]
        alternate([ours, *peers], flags.batch_size, flags.rounds, flags.seconds, _say)
    settled = {"model": model["name"], "data_name": model["data_name"], "precision": precision}
    return {
        "format": 1,
        "command": shlex.join(["scripts/peer_torch.py", *sys.argv[1:]]),
        "config": config | settled | {"rounds": flags.rounds, "seconds": flags.seconds},
        "processor": trial.details["device"]["name"],
        "environment": {"python": platform.python_version(), **allocator_settings()},
        **results.summarise(ours, peers),
    }


def _time(flags: argparse.Namespace) -> bool:
    require_writable(flags.json)
    result = _compare_speed(flags)
    lines = results.table(result)
    if flags.device == "cpu" and "GLIBC_TUNABLES" not in os.environ:
        lines.append("PyTorch's malloc trades memory for speed; GLIBC_TUNABLES= turns that off.")
    publish(result, lines, flags.json)
    return result["best"] is not None


def _judge(flags: argparse.Namespace) -> int:
    if importlib.util.find_spec("torch") is None:
        raise PeerError(UNAVAILABLE, f"{sys.executable} has no PyTorch: pip install torch")
    return 0 if (_repeat if flags.command == "repeat" else _time)(flags) else FAILED


if __name__ == "__main__":
    sys.exit(exit_status("peer_torch", partial(_judge, _parser().parse_args())))
