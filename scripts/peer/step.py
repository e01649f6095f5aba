"""PyTorch's training step, set up for speed."""

import math
import time
from collections.abc import Callable

import torch
from torch import Tensor

from peer.error import FAILED, UNAVAILABLE, PeerError
from peer.job import CHANNELS_LAST, Job, Sample, peak_resident_bytes
from peer.model import (
    Json,
    Shape,
    class_count,
    decays,
    output_positions,
    parameter_shapes,
    read_layers,
    vector_shapes,
)
from peer.network import Network, channels_first

Step = Callable[[], Tensor]

# The values do not change the work. The rate is low so that no model diverges.
_LEARNING_RATE = 1e-4
_WEIGHT_DECAY = 4e-5
_MOMENTUM = 0.9
_FP16_LOSS_SCALE = 128
# Compiling, cuDNN's search, optimiser state and recording graphs all end within these steps.
_SETUP_STEPS = 3
_AUTOCAST_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


def _configure(job: Job) -> None:
    if job.device == "gpu" and not torch.cuda.is_available():
        raise PeerError(UNAVAILABLE, "PyTorch finds no GPU")
    # This sets one thread's mode, so it comes before the pool's threads start and inherit it.
    torch.set_flush_denormal(True)
    if job.threads > 0:
        torch.set_num_threads(job.threads)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = job.precision == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = job.precision == "tf32"


def _initial_value(name: str, shape: tuple[int, ...]) -> Tensor:
    if name.endswith(".weight"):
        return torch.randn(shape).div_(math.sqrt(math.prod(shape[1:])))
    return torch.ones(shape) if name.endswith(".gamma") else torch.zeros(shape)


def _optimizer(job: Job, parameters: dict[str, Tensor], loss_scale: int) -> torch.optim.SGD:
    # The update is linear in the gradient, so the loss scale folds into its constants for free.
    groups = [
        {"params": members, "weight_decay": decay * loss_scale}
        for decayed, decay in ((True, _WEIGHT_DECAY), (False, 0.0))
        if (members := [tensor for name, tensor in parameters.items() if decays(name) == decayed])
    ]
    momentum = _MOMENTUM if job.optimizer == "momentum" else 0.0
    rate = _LEARNING_RATE / loss_scale
    return torch.optim.SGD(groups, rate, momentum, nesterov=momentum > 0, fused=True)


def _capture(step: Step) -> Step:
    # The steps before a capture must run on a side stream.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(_SETUP_STEPS):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()

    # A graph does not own the tensors that it reads, so the replay keeps their owner alive.
    def replay(_owner: Step = step) -> Tensor:
        graph.replay()
        return loss

    return replay


def _training_step(job: Job, variant: str) -> Step:
    device = "cuda" if job.device == "gpu" else "cpu"
    mode = variant.removesuffix(CHANNELS_LAST)
    layout = torch.contiguous_format if mode == variant else torch.channels_last
    autocast_type = _AUTOCAST_TYPES.get(job.precision)

    def place(tensor: Tensor) -> Tensor:
        order = layout if tensor.dim() == 4 else torch.contiguous_format
        return channels_first(tensor).to(device, memory_format=order, copy=True)

    layers = read_layers(job.model)
    parameters = {
        name: torch.nn.Parameter(place(_initial_value(name, shape)))
        for name, shape in parameter_shapes(layers).items()
    }

    def noise(shape: Shape, dtype: torch.dtype | None = None) -> Tensor:
        size = (shape.channels,) if shape.flat else shape
        return place(torch.randn(job.batch_size, *size, dtype=dtype))

    images = noise(layers[0].output, autocast_type)
    targets = (
        torch.randint(class_count(layers), (job.batch_size,), device=device)
        if class_count(layers)
        else [noise(layers[at].output) for at in output_positions(layers)]
    )
    constants = {
        name: place(_initial_value(name, shape))
        for name, shape in vector_shapes(layers, trained=False).items()
    }
    tensors = parameters | constants
    if job.forward_only:
        # A server casts its weights once.
        tensors = {name: tensor.detach().to(images.dtype) for name, tensor in tensors.items()}
    network = Network(layers, tensors, trains=not job.forward_only)
    loss_scale = _FP16_LOSS_SCALE if job.precision == "fp16" else 1
    loss_gradient = torch.tensor(float(loss_scale), device=device)
    optimizer = _optimizer(job, parameters, loss_scale)

    def forward() -> Tensor:
        if autocast_type is None:
            return network.loss(images, targets)
        # Each weight is cast once a step anyway, and a CUDA graph forbids the cache.
        with torch.autocast(device, autocast_type, cache_enabled=False):
            return network.loss(images, targets)

    own_graphs = mode == "compiled" and device == "cuda"
    if mode != "eager":
        # CUDA graphs would otherwise copy the batch, and skip a step that changes the statistics.
        batch = images, *(targets if isinstance(targets, list) else [targets])
        for tensor in (
            *batch,
            *network.norm_state,
            *(tensors.values() if job.forward_only else ()),
        ):
            torch._dynamo.mark_static_address(tensor)
        usual = "reduce-overhead" if own_graphs else "default"
        tuning = "max-autotune-no-cudagraphs" if mode == "captured" else usual
        forward = torch.compile(forward, mode=tuning, fullgraph=True, dynamic=False)

    def step() -> Tensor:
        if own_graphs:
            torch.compiler.cudagraph_mark_step_begin()
        loss = forward()
        if job.forward_only:
            return loss
        loss.backward(loss_gradient)
        optimizer.step()
        optimizer.zero_grad(set_to_none=True)
        return loss.detach()

    return _capture(step) if mode == "captured" else step


class Trainer:
    def __init__(self, job: Job, variant: str) -> None:
        start = time.perf_counter()
        _configure(job)
        self._batch_size = job.batch_size
        self._on_gpu = job.device == "gpu"
        self._step = _training_step(job, variant)
        self._run(_SETUP_STEPS)
        self._setup_seconds = time.perf_counter() - start
        if self._on_gpu:
            # The trial workspaces of cuDNN's search are not memory that training needs.
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()

    def measure(self, batches: int, warmup_batches: int) -> Sample:
        self._run(warmup_batches)
        start = time.perf_counter()
        self._run(batches)
        rate = batches * self._batch_size / (time.perf_counter() - start)
        sample = Sample(rate, self._peak_memory_bytes(), self._setup_seconds, self._details())
        if self._on_gpu:
            # The others need the card's memory while this one waits; warm-up takes it back.
            torch.cuda.empty_cache()
        return sample

    def _run(self, steps: int) -> None:
        for _ in range(steps - 1):
            self._step()
        # Reading the last loss waits for all the steps, and is the only wait for the device.
        loss = self._step().item()
        if not math.isfinite(loss):
            raise PeerError(FAILED, f"the loss became {loss}")

    def _peak_memory_bytes(self) -> int:
        if self._on_gpu:
            return torch.cuda.max_memory_reserved()
        return peak_resident_bytes()

    def _details(self) -> Json:
        details = {"torch": torch.__version__, "threads": torch.get_num_threads()}
        if not self._on_gpu:
            return details | {"instructions": torch.backends.cpu.get_cpu_capability()}
        return details | {
            "device_name": torch.cuda.get_device_name(),
            "cuda": torch.version.cuda,
            "cudnn": torch.backends.cudnn.version(),
            # Above zero, torch.compile ran part of the step without its CUDA graphs.
            "cudagraph_skips": torch._dynamo.utils.counters["inductor"]["cudagraph_skips"],
        }
