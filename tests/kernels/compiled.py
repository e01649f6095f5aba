"""Reads what nvcc made of CUDA kernels: access widths from PTX, and stack frames from cubins."""

import os
import re
import struct
import subprocess
import tempfile
import unittest
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

TOP = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CNNBENCH", TOP / "build" / "cnnbench")).parent

# A kernel that is a template on its element type streams a tensor, unless its name holds one of
# these. So a new kernel is held to the rule until someone says here why it need not be.
NOT_STREAMING = {
    "loss": "one short row an image",
    "lrn": "a window over the channels",
    "shuffle": "gathers single channels",
    "draw_paths": "one value an image and channel",
    "load_batch": "turns bytes into another layout",
    "fill": "only while engines are chosen",
    "sample": "only while engines are chosen",
    "fingerprint": "only while engines are chosen",
}
# These end with one sum for each image and channel, which they store singly.
STORING_SUMS = {"image_sums_kernel", "means_kernel"}
ELEMENT_BITS = {"float": 32, "__half": 16, "__nv_bfloat16": 16}
ELEMENT = rf"\b({'|'.join(ELEMENT_BITS)})\b(?:, (\d+))?"
EIATTR_FRAME_SIZE = 0x11
EIFMT_SIZED = 4


class Access(NamedTuple):
    kind: str  # ld or st
    bits: int
    is_float: bool


class Kernel(NamedTuple):
    name: str
    family: str
    element: str | None
    pack_bits: int  # where the template names a type and then a count
    accesses: set[Access]

    def has(self, kind, bits):
        return any(access[:2] == (kind, bits) for access in self.accesses)


def _accesses(body):
    pattern = r"\b(ld|st)((?:\.[\w:]+)*?)(?:\.v(\d))?\.([bfsu])(\d+)\s"
    return {
        Access(kind, int(count or 1) * int(bits), letter == "f")
        for kind, qualifiers, count, letter, bits in re.findall(pattern, body)
        if not re.search("param|shared|const|local", qualifiers)
    }


def _readable(symbols):
    names = subprocess.check_output(["c++filt", "-p"], input="\n".join(symbols), text=True)
    return re.sub(r"(\w+|\(anonymous namespace\))::", "", names).splitlines()


def read_kernels(ptx):
    entries = re.findall(r"\.entry (\w+)\((.*?)^}", ptx, re.S | re.M)
    for name, (_, body) in zip(_readable(name for name, _ in entries), entries, strict=True):
        found = re.search(ELEMENT, name)
        element, count = found.groups("0") if found else (None, "0")
        bits = ELEMENT_BITS.get(element, 0) * int(count)
        yield Kernel(name, name.split("<")[0], element, bits, _accesses(body))


def streaming_families(ptx):
    families = defaultdict(list)
    for kernel in read_kernels(ptx):
        if kernel.element and not any(word in kernel.family for word in NOT_STREAMING):
            families[kernel.family].append(kernel)
    return families


def _pack_faults(kernel, writes_tensors):
    # Constants for each channel are floats, so wide loads of those prove nothing about halves.
    wide_loads = [access for access in kernel.accesses if access[:2] == ("ld", 128)]
    if not any(kernel.element == "float" or not load.is_float for load in wide_loads):
        yield f"{kernel.name} does not load its packs in 128 bits"
    if writes_tensors and (kernel.has("st", 16) or not kernel.has("st", 128)):
        yield f"{kernel.name} does not store its packs in 128 bits"


def narrow_accesses(ptx):
    """A streaming kernel needs a wide form for each type, and a form with whole packs is wide."""
    for family, kernels in streaming_families(ptx).items():
        wide = {k.element for k in kernels if k.has("ld", 128) or k.has("st", 128)}
        for element in sorted({kernel.element for kernel in kernels} - wide):
            yield f"{family} has no form with 128-bit accesses for {element}"
        writes_tensors = any(kernel.has("st", 16) for kernel in kernels)
        writes_tensors &= family not in STORING_SUMS
        for kernel in kernels:
            if kernel.pack_bits >= 128:
                yield from _pack_faults(kernel, writes_tensors)


def _sections(elf):
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    size, count, names = struct.unpack_from("<HHH", elf, 0x3A)
    headers = [struct.unpack_from("<I20xQQ", elf, table + i * size) for i in range(count)]
    return {
        _string(elf, headers[names][1] + name): elf[start : start + length]
        for name, start, length in headers
    }


def _string(table, start):
    return table[start : table.index(0, start)].decode()


def frame_bytes(cubin):
    """Each function's stack, which holds spilled registers and arrays that left them."""
    sections = _sections(cubin)
    records, frames = sections[".nv.info"], {}
    while records:
        form, attribute, size = struct.unpack_from("<BBH", records)
        if attribute == EIATTR_FRAME_SIZE:
            symbol, frame = struct.unpack_from("<II", records, 4)
            (name,) = struct.unpack_from("<I", sections[".symtab"], 24 * symbol)
            frames[_string(sections[".strtab"], name)] = frame
        records = records[4 + (size if form == EIFMT_SIZED else 0) :]
    return dict(zip(_readable(frames), frames.values(), strict=True))


class Toolkit(NamedTuple):
    kept: Path  # what the build's own compilation left
    command: list[str]
    common_architectures: list[str]


class CompilerTest(unittest.TestCase):
    def toolkits(self):
        notes = sorted(BUILD.glob("cnnbench_cuda*_kept.txt"))
        if not notes:
            self.skipTest("there is no CUDA toolkit")
        for note in notes:
            lists = [line.split(";") for line in note.read_text().splitlines()]
            yield Toolkit(note.with_suffix(""), *lists)

    def compile(self, toolkit, source, architecture):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        flags = [f"-arch=sm_{architecture}", "-cubin", "--keep", source]
        subprocess.run([*toolkit.command, *flags], cwd=folder.name, check=True)
        return Path(folder.name)

    def assert_wide_and_unspilled(self, folder):
        texts = [path.read_text() for path in folder.glob("*.ptx")]
        cubins = list(folder.glob("*.cubin"))
        self.assertTrue(texts and cubins, f"nvcc left nothing in {folder}")
        for ptx in texts:
            packed = [kernel for kernel in read_kernels(ptx) if kernel.pack_bits >= 128]
            self.assertGreater(len(packed), 10, "the rule no longer finds the kernels")
            self.assertEqual(list(narrow_accesses(ptx)), [], re.search(r"\.target.*", ptx)[0])
        for cubin in cubins:
            frames = frame_bytes(cubin.read_bytes())
            self.assertLessEqual({kernel.name for kernel in read_kernels(texts[0])}, set(frames))
            self.assertEqual({name: size for name, size in frames.items() if size}, {}, cubin.name)
