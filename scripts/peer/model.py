"""An exported model as layers with their shapes, and the cheapest exact way to run each."""

import struct
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

Json = dict[str, Any]
Setting = TypeVar("Setting", int, float)

# The backward pass of these types does not read their output.
_OUTPUT_UNUSED = {"conv", "conv_transpose", "dense", "batch_norm", "add", "concat"}


class Shape(NamedTuple):
    height: int
    width: int
    channels: int

    @property
    def flat(self) -> bool:
        return self.height == self.width == 1


class Axis(NamedTuple):
    """A window sliding along the rows or the columns of an image."""

    size: int
    kernel: int
    stride: int
    before: int
    after: int
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def outputs(self) -> int:
        return (self.size + self.before + self.after - self.span) // self.stride + 1

    def fits_symmetric(self, *, ceil_mode: bool = False) -> bool:
        """Whether PyTorch, padding both ends by `before`, takes the very same windows."""
        spare = self.size + 2 * self.before - self.span + (self.stride - 1 if ceil_mode else 0)
        outputs = spare // self.stride + 1
        if ceil_mode and (outputs - 1) * self.stride >= self.size + self.before:
            outputs -= 1
        return outputs == self.outputs


@dataclass(frozen=True)
class Layer:
    name: str
    type: str
    settings: Json
    inputs: tuple[int, ...]
    source: Shape  # of the first input
    output: Shape
    place: int | None = None  # among the model's outputs


def pair(value: Setting | list[Setting]) -> tuple[Setting, Setting]:
    """A setting for the height and the width."""
    return (value[0], value[1]) if isinstance(value, list) else (value, value)


def window(settings: Json, source: Shape) -> tuple[Axis, Axis]:
    def axis(index: int) -> Axis:
        size, padding = source[index], settings["padding"]
        keys = "kernel", "stride", "dilation"
        kernel, stride, dilation = (pair(settings.get(key, 1))[index] for key in keys)
        if isinstance(padding, list):
            return Axis(size, kernel, stride, padding[2 * index], padding[2 * index + 1], dilation)
        reach = (size - 1) // stride * stride + (kernel - 1) * dilation + 1
        total = max(reach - size, 0) if padding == "same" else 0
        return Axis(size, kernel, stride, total // 2, total - total // 2, dilation)

    return axis(0), axis(1)


def pool_ceil_mode(axes: tuple[Axis, Axis]) -> bool | None:
    """The ceil_mode with which PyTorch's pooling needs no padded copy, if there is one."""
    if all(2 * axis.before <= axis.kernel for axis in axes):
        for ceil_mode in (False, True):
            if all(axis.fits_symmetric(ceil_mode=ceil_mode) for axis in axes):
                return ceil_mode
    return None


def _transposed_shape(settings: Json, source: Shape) -> Shape:
    sides = (
        axis.size * axis.stride
        if settings["padding"] == "same"
        else (axis.size - 1) * axis.stride + axis.span - axis.before - axis.after + extra
        for axis, extra in zip(
            window(settings, source), pair(settings["output_padding"]), strict=True
        )
    )
    return Shape(next(sides), next(sides), settings["filters"])


def _resized_shape(settings: Json, source: Shape) -> Shape:
    if "size" in settings:
        return Shape(*pair(settings["size"]), source.channels)
    products = (size * scale for size, scale in zip(source, settings["scale"], strict=False))
    height, width = map(int, struct.unpack("2f", struct.pack("2f", *products)))
    return Shape(height, width, source.channels)


def _output_shape(settings: Json, sources: list[Shape]) -> Shape:
    source = sources[0]
    match settings["type"]:
        case "conv" | "max_pool" | "avg_pool":
            rows, columns = window(settings, source)
            return Shape(rows.outputs, columns.outputs, settings.get("filters", source.channels))
        case "conv_transpose":
            return _transposed_shape(settings, source)
        case "resize":
            return _resized_shape(settings, source)
        case "depth_to_space":
            high, wide = pair(settings["block"])
            return Shape(source.height * high, source.width * wide, source.channels // high // wide)
        case "space_to_depth":
            high, wide = pair(settings["block"])
            return Shape(source.height // high, source.width // wide, source.channels * high * wide)
        case "dense":
            return Shape(1, 1, settings["units"])
        case "global_avg_pool":
            return Shape(1, 1, source.channels)
        case "concat":
            return source._replace(channels=sum(shape.channels for shape in sources))
        case "pad_channels":
            added = settings["before"] + settings["after"]
            return source._replace(channels=source.channels + added)
        case "slice_channels":
            return source._replace(channels=settings["count"])
        case "pad":
            top, bottom, left, right = settings["padding"]
            return Shape(source.height + top + bottom, source.width + left + right, source.channels)
        case "mul":
            return max(sources)
    return source


def read_layers(model: Json) -> list[Layer]:
    """The input, then each layer. Exports spell out the defaults, so none is repeated here."""
    size = model["input"]
    image = Shape(1, 1, size) if isinstance(size, int) else Shape(*size)
    layers = [Layer("input", "input", {}, (), image, image)]
    positions = {"input": 0}
    outputs = model.get("outputs", [model["layers"][-1]["name"]])
    places = {name: place for place, name in enumerate(outputs)}
    for settings in model["layers"]:
        inputs = tuple(positions[name] for name in settings.get("inputs", [layers[-1].name]))
        sources = [layers[position].output for position in inputs]
        output = _output_shape(settings, sources)
        name = settings["name"]
        positions[name] = len(layers)
        kind = settings["type"]
        layers.append(Layer(name, kind, settings, inputs, sources[0], output, places.get(name)))
    return layers


def output_positions(layers: list[Layer]) -> list[int]:
    places = {layer.place: at for at, layer in enumerate(layers) if layer.place is not None}
    return [places[place] for place in sorted(places)]


def class_count(layers: list[Layer]) -> int:
    """Zero for a model that is no classifier."""
    first, *others = (layers[at].output for at in output_positions(layers))
    are_scores = first.flat and first.channels > 1 and all(other == first for other in others)
    return first.channels if are_scores else 0


def parameter_shapes(layers: list[Layer]) -> dict[str, tuple[int, ...]]:
    """Names and layouts are those of a step dump."""
    shapes: dict[str, tuple[int, ...]] = {}
    for layer in layers:
        settings, source, channels = layer.settings, layer.source, layer.output.channels
        if layer.type == "conv":
            rows, columns = window(settings, source)
            depth = source.channels // settings.get("groups", 1)
            shapes[f"{layer.name}.weight"] = (channels, rows.kernel, columns.kernel, depth)
        if layer.type == "conv_transpose":
            depth = channels // settings.get("groups", 1)
            shapes[f"{layer.name}.weight"] = (source.channels, *pair(settings["kernel"]), depth)
        if layer.type == "prelu":
            shapes[f"{layer.name}.slope"] = (1 if settings["shared"] else channels,)
        if layer.type == "dense":
            features = source.height * source.width * source.channels
            shapes[f"{layer.name}.weight"] = (channels, features)
        if layer.type in ("conv", "conv_transpose", "dense") and settings["bias"]:
            shapes[f"{layer.name}.bias"] = (channels,)
        if layer.type in ("batch_norm", "layer_norm") or settings.get("affine"):
            for role in ("gamma", "beta") if settings.get("scale", True) else ("beta",):
                shapes[f"{layer.name}.{role}"] = (channels,)
    return shapes | vector_shapes(layers, trained=True)


def vector_shapes(layers: list[Layer], *, trained: bool) -> dict[str, tuple[int, ...]]:
    """The tensors of the scale and bias layers that are trained, or of those that are not."""
    return {
        f"{layer.name}.{'gamma' if layer.type == 'scale' else 'bias'}": (layer.output.channels,)
        for layer in layers
        if layer.settings.get("trained") is trained
    }


def decays(parameter_name: str) -> bool:
    return not parameter_name.endswith((".gamma", ".beta", ".slope"))


def overwritable(layers: list[Layer]) -> set[int]:
    """Positions of the outputs that their one reader may change in place."""
    readers = Counter(position for layer in layers for position in layer.inputs)
    return {
        position
        for position, layer in enumerate(layers)
        if readers[position] == 1 and layer.type in _OUTPUT_UNUSED and layer.place is None
    }


def splits(layers: list[Layer]) -> dict[int, list[int]]:
    """For each output that slices divide exactly, the positions of those slices in order."""
    found = defaultdict(list)
    for position, layer in enumerate(layers):
        if layer.type == "slice_channels":
            found[layer.inputs[0]].append(position)

    def divide(source: int, slices: list[int]) -> bool:
        end = 0
        slices.sort(key=lambda at: layers[at].settings["first"])
        for at in slices:
            if layers[at].settings["first"] != end:
                return False
            end += layers[at].settings["count"]
        return end == layers[source].output.channels

    return {source: slices for source, slices in found.items() if divide(source, slices)}
