"""Writes ONNX files, with no package. The field numbers are those of onnx.proto."""

import struct

from images import field, varint


def number(place, value):
    return varint(8 * place) + varint(value)


def text(place, value):
    return field(place, value.encode())


def tensor(name, sizes, values=(), **external):
    are_integers = bool(values) and isinstance(values[0], int)
    body = b"".join(number(1, size) for size in sizes) + number(2, 7 if are_integers else 1)
    if external:
        entries = (field(13, text(1, key) + text(2, str(value))) for key, value in external.items())
        return body + text(8, name) + b"".join(entries) + number(14, 1)
    raw = struct.pack(f"<{len(values)}{'q' if are_integers else 'f'}", *values)
    return body + text(8, name) + field(9, raw)


def attribute(name, value):
    if isinstance(value, float):
        return text(1, name) + b"\x15" + struct.pack("<f", value) + number(20, 1)
    if isinstance(value, str):
        return text(1, name) + text(4, value) + number(20, 3)
    if isinstance(value, int):
        return text(1, name) + number(3, value) + number(20, 2)
    return text(1, name) + b"".join(number(8, item) for item in value) + number(20, 7)


def node(kind, inputs, output, **attributes):
    """An input called - is absent."""
    parts = [text(1, name.strip("-")) for name in inputs.split()]
    parts += [text(2, output), text(3, f"n_{output}")]
    parts += [field(5, attribute(name, value)) for name, value in attributes.items()]
    return b"".join(parts) + text(4, kind)


def port(name, sizes, kind=1):
    axes = (field(1, text(2, x) if isinstance(x, str) else number(1, x)) for x in sizes)
    return text(1, name) + field(2, field(1, number(1, kind) + field(2, b"".join(axes))))


def onnx_model(
    nodes, tensors=(), sizes=("batch", 3, 2, 2), producer="pytorch", opset=17, kind=1, outputs="y"
):
    """The input is called x, and has the element type `kind`."""
    graph = b"".join(field(1, x) for x in nodes) + b"".join(field(5, x) for x in tensors)
    graph += text(2, "g") + field(11, port("x", sizes, kind))
    graph += b"".join(field(12, text(1, name)) for name in outputs.split())
    return number(1, 8) + text(2, producer) + field(7, graph) + field(8, number(2, opset))
