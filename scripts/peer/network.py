"""A model's forward pass in PyTorch. Images are [N, C, H, W], and [N, C] where H = W = 1."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from peer.error import BAD_INPUT, PeerError
from peer.model import Layer, output_positions, overwritable, pool_ceil_mode, splits, window
from peer.pixels import conv_transpose, move_blocks, resize

Operation = Callable[..., Tensor]

_PAD_MODES = {"zeros": "constant", "reflect": "reflect", "edge": "replicate"}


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
    dilation = (rows.dilation, columns.dilation)
    if rows.fits_symmetric() and columns.fits_symmetric():
        padding = (rows.before, columns.before)
        return lambda x: functional.conv2d(x, weight, bias, stride, padding, dilation, groups)
    margins = (columns.before, columns.after, rows.before, rows.after)
    return lambda x: functional.conv2d(
        functional.pad(x, margins), weight, bias, stride, 0, dilation, groups
    )


def _is_pointwise(layer: Layer) -> bool:
    return [layer.settings.get(key, 1) for key in ("kernel", "stride", "groups")] == [1, 1, 1]


def _on_pixels(operation: Operation) -> Operation:
    """Applies an operation of the last axis to the channels."""
    return lambda x: operation(x.movedim(1, -1)).movedim(-1, 1)


def _spread(vector: Tensor, over: Tensor) -> Tensor:
    """Lets a value for each channel, or for each image and channel, broadcast over the pixels."""
    return vector[..., None, None] if over.dim() == 4 and vector.dim() < 4 else vector


def _activation(layer: Layer) -> Operation | None:
    alpha = layer.settings.get("alpha")
    functions: dict[str, Operation] = {
        "tanh": torch.tanh,
        "silu": functional.silu,
        "gelu": functional.gelu,
        "gelu_tanh": partial(functional.gelu, approximate="tanh"),
        "hardswish": functional.hardswish,
        "leaky_relu": partial(functional.leaky_relu, negative_slope=alpha),
        "hardsigmoid": lambda x: (alpha * x + 0.5).clamp(0, 1),
    }
    return functions.get(layer.type)


def _drop_path(rate: float, mask: Tensor | None) -> Operation:
    def drop_path(x: Tensor) -> Tensor:
        kept = x.new_empty((len(x), 1)).bernoulli_(1 - rate) if mask is None else mask
        return x * _spread(kept / (1 - rate), x)

    return drop_path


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
    random ones, under the names of a step dump.

    For inference, a batch norm that alone reads a convolution becomes that layer's bias, as it
    does once it is folded. That keeps the work of such a network, and not its values."""

    def __init__(
        self, layers: list[Layer], tensors: dict[str, Tensor], trains: bool = True
    ) -> None:
        self._trains = trains
        self._folded: set[str] = set()
        for layer in [] if trains else layers[1:]:
            source = layers[layer.inputs[0]]
            readers = sum(layer.inputs[0] in other.inputs for other in layers)
            if (layer.type, source.type, readers) == ("batch_norm", "conv", 1):
                self._folded.add(layer.name)
                tensors = tensors | {f"{source.name}.bias": tensors[f"{layer.name}.beta"]}
        self.norm_state: list[Tensor] = []
        self._tensors = tensors
        # A ConvNeXt runs its 1 x 1 convolutions as Linear layers, which PyTorch does faster.
        self._has_layer_norms = any(layer.type == "layer_norm" for layer in layers)
        self._overwritable = overwritable(layers)
        self._outputs = output_positions(layers)
        last_reader = {source: at for at, layer in enumerate(layers) for source in layer.inputs}
        last_reader |= dict.fromkeys(self._outputs, len(layers))
        # One split has a cheaper gradient than its slices have.
        self._splits = {
            source: {at: layers[at].output.channels for at in slices}
            for source, slices in splits(layers).items()
        }
        self._steps = [
            (self._operation(layer), layer.inputs, [s for s in last_reader if last_reader[s] == at])
            for at, layer in enumerate(layers[1:], 1)
        ]

    def loss(self, images: Tensor, targets: Tensor | list[Tensor]) -> Tensor:
        """`targets` are a classifier's labels, or else a tensor for each output."""
        values = [images]
        pieces: dict[int, Tensor] = {}
        for at, (operation, inputs, finished) in enumerate(self._steps, 1):
            if counts := self._splits.get(at - 1):
                pieces.update(zip(counts, values[-1].split(list(counts.values()), 1), strict=True))
            sources = [values[position] for position in inputs]
            values.append(pieces.pop(at) if at in pieces else operation(*sources))
            # A reference kept here would hold memory that the backward pass does not need.
            for position in finished:
                values[position] = None
        outputs = [values[position] for position in self._outputs]
        if isinstance(targets, list):
            first, *others = map(functional.mse_loss, outputs, targets)
        else:
            first, *others = (functional.cross_entropy(y, targets) for y in outputs)
        return sum(others, first)

    def _operation(self, layer: Layer) -> Operation:
        settings = layer.settings
        roles = "weight", "bias", "mask", "gamma", "beta"
        weight, bias, mask, gamma, beta = (self._tensors.get(f"{layer.name}.{x}") for x in roles)
        in_place = layer.inputs[0] in self._overwritable
        if layer.name in self._folded or (not self._trains and layer.type.startswith("drop")):
            return lambda x: x
        if activation := _activation(layer):
            return activation
        match layer.type:
            case "conv" if weight is not None and self._has_layer_norms and _is_pointwise(layer):
                return _on_pixels(lambda x: functional.linear(x, weight.flatten(1), bias))
            case "layer_norm":
                epsilon = settings["epsilon"]
                return _on_pixels(
                    lambda x: functional.layer_norm(x, x.shape[-1:], gamma, beta, epsilon)
                )
            case "scale":
                return lambda x: x * _spread(gamma, x)
            case "bias":
                return lambda x: x + _spread(bias, x)
            case "mul":
                return lambda a, b: _spread(a, b) * _spread(b, a)
            case "drop_path":
                return _drop_path(settings["rate"], mask)
            case "slice_channels":
                return lambda x: x.narrow(1, settings["first"], settings["count"])
            case "channel_shuffle":
                groups = settings["groups"]
                return lambda x: x.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2)
            case "pad":
                top, bottom, left, right = settings["padding"]
                mode = _PAD_MODES[settings.get("mode", "zeros")]
                margins = left, right, top, bottom
                return _on_images(layer, partial(functional.pad, pad=margins, mode=mode))
            case "conv_transpose":
                return _on_images(layer, conv_transpose(layer, weight, bias))
            case "resize":
                return _on_images(layer, resize(layer))
            case "depth_to_space" | "space_to_depth":
                return _on_images(layer, move_blocks(layer))
            case "group_norm":
                groups, epsilon = settings["groups"], settings["epsilon"]
                return lambda x: functional.group_norm(x, groups, gamma, beta, epsilon)
            case "prelu":
                return partial(functional.prelu, weight=self._tensors[f"{layer.name}.slope"])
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
            if flat and x.shape[0] == 1 and self._trains:
                # PyTorch refuses a single value a channel, which is its own mean.
                return (x - x) * gamma + beta
            return functional.batch_norm(
                x, mean, variance, gamma, beta, self._trains, momentum, epsilon
            )

        return batch_norm
