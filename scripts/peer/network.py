"""A model's forward pass in PyTorch. Images are [N, C, H, W], and [N, C] where H = W = 1."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from peer.error import BAD_INPUT, PeerError
from peer.model import Layer, overwritable, pool_ceil_mode, window

Operation = Callable[..., Tensor]


def channels_first(tensor: Tensor) -> Tensor:
    """A view of a cnnbench image or filter in PyTorch's order of axes."""
    return tensor.permute(0, 3, 1, 2) if tensor.dim() == 4 else tensor


def _on_images(layer: Layer, operation: Operation) -> Operation:
    if not (layer.source.flat or layer.output.flat):
        return operation

    def reshaped(x: Tensor) -> Tensor:
        y = operation(x[:, :, None, None] if layer.source.flat else x)
        return y.flatten(1) if layer.output.flat else y

    return reshaped


def _conv(layer: Layer, weight: Tensor, bias: Tensor | None) -> Operation:
    rows, columns = window(layer.settings, layer.source)
    stride, groups = (rows.stride, columns.stride), layer.settings.get("groups", 1)
    if rows.fits_symmetric() and columns.fits_symmetric():
        padding = (rows.before, columns.before)
        return lambda x: functional.conv2d(x, weight, bias, stride, padding, 1, groups)
    margins = (columns.before, columns.after, rows.before, rows.after)
    return lambda x: functional.conv2d(
        functional.pad(x, margins), weight, bias, stride, 0, 1, groups
    )


def _pool(layer: Layer) -> Operation:
    rows, columns = window(layer.settings, layer.source)
    pool = partial(
        functional.max_pool2d if layer.type == "max_pool" else functional.avg_pool2d,
        kernel_size=(rows.kernel, columns.kernel),
        stride=(rows.stride, columns.stride),
    )
    ceil_mode = pool_ceil_mode((rows, columns))
    if ceil_mode is not None:
        pool = partial(pool, padding=(rows.before, columns.before), ceil_mode=ceil_mode)
        return pool if layer.type == "max_pool" else partial(pool, count_include_pad=False)
    pad = partial(functional.pad, pad=(columns.before, columns.after, rows.before, rows.after))
    if layer.type == "max_pool":
        return lambda x: pool(pad(x, value=-torch.inf))
    return lambda x: pool(pad(x)) / pool(pad(torch.ones_like(x[:1, :1])))


class Network:
    """`tensors` has the parameters, channels first, and any dropout masks to use in place of
    random ones, under the names of a step dump."""

    def __init__(self, layers: list[Layer], tensors: dict[str, Tensor]) -> None:
        self.norm_state: list[Tensor] = []
        self._tensors = tensors
        self._overwritable = overwritable(layers)
        last_reader = {source: at for at, layer in enumerate(layers) for source in layer.inputs}
        self._steps = [
            (self._operation(layer), layer.inputs, [s for s in last_reader if last_reader[s] == at])
            for at, layer in enumerate(layers[1:], 1)
        ]

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        values = [images]
        for operation, inputs, finished in self._steps:
            values.append(operation(*[values[position] for position in inputs]))
            # A reference kept here would hold memory that the backward pass does not need.
            for position in finished:
                values[position] = None
        return functional.cross_entropy(values[-1], labels)

    def _operation(self, layer: Layer) -> Operation:
        settings = layer.settings
        weight, bias, mask = (
            self._tensors.get(f"{layer.name}.{role}") for role in ("weight", "bias", "mask")
        )
        in_place = layer.inputs[0] in self._overwritable
        match layer.type:
            case "conv":
                return _on_images(layer, _conv(layer, weight, bias))
            case "dense" if layer.source.flat:
                return lambda x: functional.linear(x, weight, bias)
            case "dense":
                return lambda x: functional.linear(x.permute(0, 2, 3, 1).flatten(1), weight, bias)
            case "batch_norm":
                return self._batch_norm(layer)
            case "relu":
                return torch.relu_ if in_place else torch.relu
            case "relu6":
                # In place, PyTorch would first copy the input for the backward pass.
                return functional.relu6
            case "sigmoid":
                return torch.sigmoid_ if in_place else torch.sigmoid
            case "max_pool" | "avg_pool":
                return _on_images(layer, _pool(layer))
            case "global_avg_pool":
                return _on_images(layer, lambda x: functional.adaptive_avg_pool2d(x, 1))
            case "add":
                return self._add(layer)
            case "concat":
                return lambda *parts: torch.cat(parts, 1)
            case "pad_channels":
                image = () if layer.source.flat else (0, 0, 0, 0)
                return partial(functional.pad, pad=(*image, settings["before"], settings["after"]))
            case "dropout" if mask is None:
                return partial(functional.dropout, p=settings["rate"])
            case "dropout":
                return lambda x: x * mask / (1 - settings["rate"])
            case "lrn":
                # PyTorch takes the mean of the squares where TensorFlow takes their sum.
                size = 2 * settings["radius"] + 1
                terms = (size, settings["alpha"] * size, settings["beta"], settings["bias"])
                return _on_images(layer, lambda x: functional.local_response_norm(x, *terms))
        raise PeerError(BAD_INPUT, f"layer '{layer.name}' has the unknown type '{layer.type}'")

    def _add(self, layer: Layer) -> Operation:
        spare = [at for at, source in enumerate(layer.inputs) if source in self._overwritable]
        first = spare[0] if spare else 0
        second, *rest = (at for at in range(len(layer.inputs)) if at != first)

        def add(*terms: Tensor) -> Tensor:
            total = terms[first].add_(terms[second]) if spare else terms[first] + terms[second]
            for at in rest:
                total.add_(terms[at])
            return total

        return add

    def _batch_norm(self, layer: Layer) -> Operation:
        beta = self._tensors[f"{layer.name}.beta"]
        # Without a scale PyTorch does not call cuDNN, so an absent one is a constant.
        gamma = self._tensors.get(f"{layer.name}.gamma", torch.ones_like(beta))
        mean, variance = torch.zeros_like(beta), torch.ones_like(beta)
        self.norm_state += [gamma, mean, variance]
        momentum, epsilon = 1 - layer.settings["decay"], layer.settings["epsilon"]
        flat = layer.source.flat

        def batch_norm(x: Tensor) -> Tensor:
            if flat and x.shape[0] == 1:
                # PyTorch refuses a single value a channel, which is its own mean.
                return (x - x) * gamma + beta
            return functional.batch_norm(x, mean, variance, gamma, beta, True, momentum, epsilon)

        return batch_norm
