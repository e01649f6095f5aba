"""Repeats a dumped training step in fp64 and compares every result."""

import json
import math
from pathlib import Path

import torch
from torch import Tensor

from peer.dump import read_dump
from peer.error import BAD_INPUT, UNAVAILABLE, PeerError
from peer.model import (
    Layer,
    Shape,
    class_count,
    decays,
    output_positions,
    parameter_shapes,
    read_layers,
    vector_shapes,
)
from peer.network import Network, channels_first
from peer.update import first_change

_FP32 = torch.finfo(torch.float32)
# Below this share of the model's largest gradient, a tensor is fp64 rounding noise around zero.
_ZERO_GRADIENT = 1e-11
_WORST_SHOWN = 8


def _output_names(settings: dict[str, str]) -> list[str]:
    return json.loads(settings.get("outputs", "[]"))


def _shape_faults(layers: list[Layer], outputs: list[str], tensors: dict[str, Tensor]) -> list[str]:
    batch_size = len(tensors["input"]) if "input" in tensors else 0

    def batch_of(shape: Shape) -> tuple[int, ...]:
        return (batch_size, shape.channels) if shape.flat else (batch_size, *shape)

    wanted = {"input": batch_of(layers[0].output), "loss": (1,)}
    wanted |= {f"{x.name}.mask": batch_of(x.output) for x in layers if x.type == "dropout"}
    for path in (x for x in layers if x.type == "drop_path"):
        wanted[f"{path.name}.mask"] = (batch_size, path.output.channels)
    wanted |= vector_shapes(layers, trained=False)
    shapes = [batch_of(layers[at].output) for at in output_positions(layers)]
    if class_count(layers):
        wanted["labels"] = (batch_size,)
        wanted |= {f"output.{name}": shapes[0] for name in outputs[1:]}
        if "logits" in tensors:  # the first release did not write them
            wanted["logits"] = shapes[0]
    else:
        for name, shape in zip(outputs, shapes, strict=True):
            wanted |= {f"output.{name}": shape, f"target.{name}": shape}
    for name, shape in parameter_shapes(layers).items():
        wanted |= {prefix + name: shape for prefix in ("", "grad.", "updated.")}
    faults = [f"{name} is extra" for name in tensors if name not in wanted]
    for name, shape in wanted.items():
        if name not in tensors:
            faults.append(f"{name} is missing")
        elif tensors[name].shape != shape:
            faults.append(f"{name} has shape {list(tensors[name].shape)}, not {list(shape)}")
    return faults


def _loss_and_gradients(
    layers: list[Layer], outputs: list[str], tensors: dict[str, Tensor], device: str
) -> tuple[Tensor, dict[str, Tensor]]:
    def load(name: str) -> Tensor:
        return channels_first(tensors[name]).to(device, torch.float64).contiguous()

    parameters = {name: load(name).requires_grad_() for name in parameter_shapes(layers)}
    given = {name: load(name) for name in tensors if name.endswith(".mask")}
    given |= {name: load(name) for name in vector_shapes(layers, trained=False)}
    targets = (
        tensors["labels"].to(device, torch.int64)
        if class_count(layers)
        else [load(f"target.{name}") for name in outputs]
    )
    loss = Network(layers, parameters | given).loss(load("input"), targets)
    loss.backward()
    return loss.detach().cpu(), {name: tensor.grad.cpu() for name, tensor in parameters.items()}


def _peak(tensor: Tensor) -> float:
    return tensor.abs().max().item()


def _error(difference: Tensor, scale: float) -> float:
    """The largest difference as a share of `scale`; infinite where either is NaN."""
    largest = _peak(difference)
    if not math.isfinite(largest + scale):
        return math.inf
    return largest / max(scale, _FP32.tiny)


def _update_error(name: str, tensors: dict[str, Tensor], settings: dict[str, str]) -> float:
    # The dump's own gradient is used, which is judged apart: Adam would turn the noise in a zero
    # gradient into a step of full size.
    before, gradient, after = (tensors[p + name].double() for p in ("", "grad.", "updated."))
    decay = before * (float(settings["weight_decay"]) if decays(name) else 0)
    limit = float(settings["gradient_clip"]) or math.inf
    # Every update falls as the gradient rises, so the ends of its fp32 rounding bound the change.
    blur = _FP32.eps * (gradient.abs() + decay.abs())
    low, high = (
        first_change(settings, (gradient + decay + side).clamp(-limit, limit))
        for side in (blur, -blur)
    )
    change = after - before
    outside = torch.maximum(low - change, change - high) - (_FP32.eps * after.abs() + _FP32.tiny)
    return _error(outside.clamp(min=0), _peak(high))


def _errors(
    layers: list[Layer], tensors: dict[str, Tensor], settings: dict[str, str], device: str
) -> dict[str, float]:
    loss, gradients = _loss_and_gradients(layers, _output_names(settings), tensors, device)
    errors = {"loss": _error(tensors["loss"].double() - loss, _peak(loss))}
    largest = max(_peak(gradient) for gradient in gradients.values())
    for name, gradient in gradients.items():
        # A gradient that cancels, as for a bias before a batch norm, has no scale of its own.
        scale = largest if _peak(gradient) <= _ZERO_GRADIENT * largest else _peak(gradient)
        errors[f"grad.{name}"] = _error(channels_first(tensors[f"grad.{name}"]) - gradient, scale)
        errors[f"updated.{name}"] = _update_error(name, tensors, settings)
    return errors


def repeat(path: Path, tolerance: float, device: str) -> tuple[bool, list[str]]:
    """Whether the dump agrees with PyTorch, and the lines that say so."""
    if device == "gpu" and not torch.cuda.is_available():
        raise PeerError(UNAVAILABLE, "PyTorch finds no GPU; use --device=cpu")
    settings, tensors = read_dump(path)
    try:
        layers = read_layers(json.loads(settings["model"]))
        if faults := _shape_faults(layers, _output_names(settings), tensors):
            return False, [*faults, "FAIL: the tensors are not those of the model"]
        errors = _errors(layers, tensors, settings, "cuda" if device == "gpu" else "cpu")
        lines = ["Step: {device}, {precision}, {optimizer}".format_map(settings)]
    except KeyError as error:
        raise PeerError(BAD_INPUT, f"the metadata of {path} lacks {error}") from error
    except (ValueError, IndexError) as error:
        raise PeerError(BAD_INPUT, f"{path} holds a bad value: {error}") from error
    lines.append("Worst errors, as a share of the tensor's largest value or change:")
    worst = sorted(errors, key=lambda name: -errors[name])[:_WORST_SHOWN]
    lines += [f"  {errors[name]:8.2e}  {name}" for name in worst]
    if float(settings["learning_rate"]) == 0:
        lines.append("The learning rate is 0, so the update is untested: set --init_learning_rate.")
    wrong = sum(error > tolerance for error in errors.values())
    lines.append(
        f"{'FAIL' if wrong else 'PASS'}: {wrong} of {len(errors)} tensors differ from "
        f"PyTorch {torch.__version__} in fp64 by more than {tolerance:g}"
    )
    return wrong == 0, lines
