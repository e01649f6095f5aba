#!/usr/bin/env python3
"""Times inference on the CPU beside OpenVINO and ONNX Runtime, on one file, taking turns."""

import argparse
import importlib.util
import platform
import shlex
import sys
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from peer import program, results
from peer.error import BAD_INPUT, FAILED, UNAVAILABLE, PeerError
from peer.flags import add_timing_flags, exit_status, publish, require_writable
from peer.job import InferenceJob
from peer.model import Json
from peer.rounds import OURS, TRIAL, Contender, alternate
from peer.worker import Worker, allocator_settings

# ONNX Runtime has no convolutions in bf16 on a CPU.
_RUNTIMES = {"fp32": ("openvino", "onnxruntime"), "bf16": ("openvino",)}
_NETWORKS = ("resnet50", "mobilenet_v2", "efficientnet_b0")
_say = partial(print, file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", required=True, help=f"an ONNX file, or torchvision's {', '.join(_NETWORKS)}")
    add("--zoo_model", help="one of our models, to time beside the file")
    add("--precision", choices=_RUNTIMES, default="fp32")
    add_timing_flags(parser)
    return parser


def _require(*modules: str) -> None:
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        message = f"{sys.executable} has no {missing[0]}: scripts/test --full makes .tools/peer"
        raise PeerError(UNAVAILABLE, message)


def _onnx_file(flags: argparse.Namespace, folder: str) -> str:
    if flags.model.endswith(".onnx"):
        return str(Path(flags.model).resolve())
    if flags.model not in _NETWORKS:
        raise PeerError(BAD_INPUT, f"--model is an ONNX file or one of {', '.join(_NETWORKS)}")
    _require("torchvision")
    from peer.runtimes import export_torchvision

    path = f"{folder}/{flags.model}.onnx"
    export_torchvision(flags.model, flags.batch_size, path)
    return path


def _compare_speed(flags: argparse.Namespace, path: str) -> Json:
    config = {
        "batch_size": flags.batch_size,
        "precision": flags.precision,
        "device": "cpu",
        "forward_only": True,
    }

    def our_model(name: str, model: str) -> Contender:
        chosen = config | {"model": model}
        measure = partial(program.measure, flags.cnnbench, chosen)
        return Contender(name, measure, measure(*TRIAL))

    ours = our_model(OURS, path)
    zoo = [our_model(flags.zoo_model, flags.zoo_model)] if flags.zoo_model else []
    assert ours.trial
    height, width, channels = program.export_model(flags.cnnbench, {"model": path})["input"]
    threads = ours.trial.details["config"]["num_intra_threads"]
    job = InferenceJob(path, [flags.batch_size, channels, height, width], flags.precision, threads)
    with ExitStack() as stack:
        peers = [
            Contender(name, stack.enter_context(closing(Worker(job, name))).measure)
            for name in _RUNTIMES[flags.precision]
        ]
        alternate([ours, *zoo, *peers], flags.batch_size, flags.rounds, flags.seconds, _say)
    return {
        "format": 1,
        "command": shlex.join(["scripts/peer_inference.py", *sys.argv[1:]]),
        "config": config | {name: getattr(flags, name) for name in ("model", "rounds", "seconds")},
        "processor": ours.trial.details["device"]["name"],
        "environment": {"python": platform.python_version(), **allocator_settings()},
        **results.summarise(ours, peers, results.RUNTIMES, zoo),
    }


def _time(flags: argparse.Namespace) -> int:
    require_writable(flags.json)
    _require(*_RUNTIMES[flags.precision])
    with tempfile.TemporaryDirectory() as folder:
        result = _compare_speed(flags, _onnx_file(flags, folder))
    publish(result, results.table(result, results.RUNTIMES), flags.json)
    return 0 if result["best"] is not None else FAILED


if __name__ == "__main__":
    sys.exit(exit_status("peer_inference", partial(_time, _parser().parse_args())))
