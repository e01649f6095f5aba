"""Inference on OpenVINO and ONNX Runtime, each with its best settings for one batch at a time."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from peer.error import FAILED, PeerError
from peer.job import InferenceJob, Sample, peak_resident_bytes
from peer.model import Json

Infer = Callable[[], Any]


def _images(shape: list[int]) -> "np.ndarray":
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def _openvino(job: InferenceJob) -> tuple[Infer, Json]:
    import openvino

    core = openvino.Core()
    model = core.read_model(job.path)
    model.reshape(job.shape)
    wanted = {"fp32": "f32", "bf16": "bf16"}[job.precision]
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        "INFERENCE_PRECISION_HINT": wanted,
    }
    compiled = core.compile_model(model, "CPU", settings)
    request = compiled.create_infer_request()
    request.set_input_tensor(openvino.Tensor(_images(job.shape)))
    details = {
        "version": openvino.__version__,
        "threads": compiled.get_property("INFERENCE_NUM_THREADS"),
        "precision": compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name(),
    }
    if details["precision"] != wanted:
        raise PeerError(FAILED, f"it would run in {details['precision']}")
    return lambda: request.infer(share_outputs=True)[0], details


def _onnxruntime(job: InferenceJob) -> tuple[Infer, Json]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(job.path, options, providers=["CPUExecutionProvider"])
    inputs = {session.get_inputs()[0].name: _images(job.shape)}
    details = {"version": onnxruntime.__version__, "threads": job.threads}
    return lambda: session.run(None, inputs)[0], details


class Runtime:
    def __init__(self, job: InferenceJob, name: str) -> None:
        start = time.perf_counter()
        self._infer, self._details = {"openvino": _openvino, "onnxruntime": _onnxruntime}[name](job)
        self._setup_seconds = time.perf_counter() - start
        self._batch_size = job.shape[0]

    def measure(self, batches: int, warmup_batches: int) -> Sample:
        for _ in range(warmup_batches):
            self._infer()
        start = time.perf_counter()
        for _ in range(batches):
            output = self._infer()
        rate = batches * self._batch_size / (time.perf_counter() - start)
        if not np.isfinite(output).all():
            raise PeerError(FAILED, "its output is not finite")
        # Its threads spin for a while after the last batch, which would slow the next contender.
        time.sleep(0.3)
        return Sample(rate, peak_resident_bytes(), self._setup_seconds, self._details)


def export_torchvision(name: str, batch_size: int, path: str) -> None:
    """Writes a seeded network, whose batch norms have seen a batch, in PyTorch's folded form."""
    import torch
    import torchvision

    torch.manual_seed(0)
    network = torchvision.models.get_model(name)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network(torch.randn(4, 3, 224, 224))
    torch.onnx.export(network.eval(), (torch.randn(batch_size, 3, 224, 224),), path, dynamo=False)
