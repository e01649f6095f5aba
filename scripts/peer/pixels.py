"""The layers that make more pixels or move them, in PyTorch. Images are [N, C, H, W]."""

from collections.abc import Callable
from functools import partial

from torch import Tensor
from torch.nn import functional

from peer.error import BAD_INPUT, PeerError
from peer.model import Json, Layer, pair, window

_Operation = Callable[[Tensor], Tensor]

# The arguments of `interpolate` for each mode, coordinates and rounding that it has.
_INTERPOLATIONS: dict[tuple[str | None, ...], Json] = {
    ("nearest", "asymmetric", "floor"): {"mode": "nearest"},
    ("nearest", "half_pixel", "round_prefer_ceil"): {"mode": "nearest-exact"},
    ("bilinear", "half_pixel", None): {"mode": "bilinear"},
    ("bilinear", "pytorch_half_pixel", None): {"mode": "bilinear"},
    ("bilinear", "align_corners", None): {"mode": "bilinear", "align_corners": True},
}


def conv_transpose(layer: Layer, weight: Tensor, bias: Tensor | None) -> _Operation:
    rows, columns = window(layer.settings, layer.output)
    # PyTorch crops both ends alike, and then adds rows below and columns to the right.
    extras = [
        axis.size - (size - 1) * axis.stride - axis.span + 2 * axis.before
        for axis, size in ((rows, layer.source.height), (columns, layer.source.width))
    ]
    product = partial(
        functional.conv_transpose2d,
        weight=weight,
        stride=(rows.stride, columns.stride),
        groups=layer.settings.get("groups", 1),
        dilation=(rows.dilation, columns.dilation),
    )
    if 0 <= extras[0] < rows.stride and 0 <= extras[1] < columns.stride:
        padding = rows.before, columns.before
        return partial(product, bias=bias, padding=padding, output_padding=extras)
    margins = -columns.before, extras[1] - columns.before, -rows.before, extras[0] - rows.before
    return lambda x: (
        functional.pad(product(x), margins) + (0 if bias is None else bias[:, None, None])
    )


def resize(layer: Layer) -> _Operation:
    settings = layer.settings
    rule = settings["mode"], settings["coordinates"], settings.get("rounding")
    sides = zip(layer.source[:2], layer.output[:2], strict=True)
    # Enlarging by a whole number repeats each pixel under ONNX's defaults too.
    if rule == ("nearest", "half_pixel", "round_prefer_floor") and all(
        b % a == 0 for a, b in sides
    ):
        rule = "nearest", "asymmetric", "floor"
    if rule not in _INTERPOLATIONS:
        raise PeerError(BAD_INPUT, f"layer '{layer.name}' resizes as PyTorch cannot: {rule}")
    target: Json = (
        {"size": layer.output[:2]} if "size" in settings else {"scale_factor": settings["scale"]}
    )
    return partial(functional.interpolate, **target, **_INTERPOLATIONS[rule])


def move_blocks(layer: Layer) -> _Operation:
    high, wide = pair(layer.settings["block"])
    is_crd = layer.settings["mode"] == "CRD"
    height, width, channels = layer.output
    if layer.type == "space_to_depth":
        order = (0, 1, 3, 5, 2, 4) if is_crd else (0, 3, 5, 1, 2, 4)
        parts: tuple[int, ...] = (layer.source.channels, height, high, width, wide)
    elif is_crd and high == wide:
        return partial(functional.pixel_shuffle, upscale_factor=high)
    else:
        order = (0, 1, 4, 2, 5, 3) if is_crd else (0, 3, 4, 1, 5, 2)
        depth = (channels, high, wide) if is_crd else (high, wide, channels)
        parts = (*depth, layer.source.height, layer.source.width)
    return lambda x: x.reshape(-1, *parts).permute(order).reshape(-1, channels, height, width)
