"""Writes images, TFRecord shards and small models, and reads safetensors, with no package."""

import json
import struct
import subprocess
import zlib
from pathlib import Path


def png_of(height, width, rows, depth=8, colour=2, interlace=0, **chunks):
    """`rows` are the packed lines of pixels, of all passes. `chunks` come before them."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlace)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    parts = {"IHDR": header, **chunks, "IDAT": data, "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(k.encode(), body) for k, body in parts.items())


def png(height, width, pixels):
    return png_of(height, width, [pixels[3 * width * y :][: 3 * width] for y in range(height)])


def jpeg(height, width, pixels, *options):
    portable = b"P6 %d %d 255\n" % (width, height) + pixels
    command = ["cjpeg", "-quality", "95", *options]
    return subprocess.run(command, input=portable, capture_output=True, check=True).stdout


def flat_image(level):
    """Any crop of this image shows which one it is."""
    return png(9, 12, bytes([level] * 3) * 108)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number, body):
    return varint(8 * number + 2) + varint(len(body)) + body


def example(image, label, box=None):
    features = {
        "image/encoded": field(1, field(1, image)),
        "image/class/label": field(3, field(1, varint(label))),
    }
    for edge, value in zip(("ymin", "xmin", "ymax", "xmax"), box or (), strict=False):
        features[f"image/object/bbox/{edge}"] = field(2, field(1, struct.pack("<f", value)))
    entries = (field(1, field(1, key.encode()) + field(2, v)) for key, v in features.items())
    return field(1, b"".join(entries))


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def framed(record, length=None):
    header = struct.pack("<Q", len(record) if length is None else length)
    return header + masked_crc(header) + record + masked_crc(record)


def write_shards(folder, split, shards):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{split}-{n:05}-of-{len(shards):05}" for n in range(len(shards))]
    for path, records in zip(paths, shards, strict=True):
        path.write_bytes(b"".join(map(framed, records)))
    return paths


def write_model(path, classes, shape=(4, 4, 3), layers=()):
    layers = [*layers, {"name": "out", "type": "dense", "units": classes}]
    model = {"format": 1, "name": "m", "input": shape, "classes": classes, "layers": layers}
    path.write_text(json.dumps(model))


def safetensors_in(path):
    """Returns the values of each tensor, and the metadata."""
    content = Path(path).read_bytes()
    (length,) = struct.unpack_from("<Q", content)
    header = json.loads(content[8 : 8 + length])
    found = {"__metadata__": header.pop("__metadata__")}
    for name, entry in header.items():
        first, end = entry["data_offsets"]
        code = f"<{(end - first) // 4}{'f' if entry['dtype'] == 'F32' else 'i'}"
        found[name] = struct.unpack_from(code, content, 8 + length + first)
    return found
