import importlib.util
import json
import math
import struct
import tempfile
import unittest
from pathlib import Path

from peer.error import BAD_INPUT, PeerError

MODEL = {
    "input": 1,
    "layers": [
        {"name": "fc", "type": "dense", "units": 2, "bias": True},
        {"name": "n", "type": "batch_norm", "epsilon": 3, "decay": 0.9, "scale": False},
    ],
}
METADATA = {
    "model": json.dumps(MODEL),
    "device": "cpu",
    "precision": "fp32",
    "optimizer": "sgd",
    "learning_rate": "0.01",
    "weight_decay": "0.5",
    "gradient_clip": "0",
}


def worked_step():
    """Inputs of 1 and -1, both of class 0, give logits of +-w / sqrt(w^2 + 3) = +-(0.5, -0.5)."""
    misses = [1 / (1 + math.e), 1 / (1 + 1 / math.e)]
    beta = -sum(misses) / 2
    weight = (misses[1] - misses[0]) / 2 * 3 / 8
    return {
        "input": [[1], [-1]],
        "labels": [0, 0],
        "loss": [-sum(math.log(1 - miss) for miss in misses) / 2],
        "fc.weight": [[1], [-1]],
        "fc.bias": [2, 2],
        "n.beta": [1, 1],
        "grad.fc.weight": [[weight], [-weight]],
        "grad.fc.bias": [3e-8, -1e-8],
        "grad.n.beta": [beta, -beta],
        "updated.fc.weight": [[0.995 - 0.01 * weight], [-0.995 + 0.01 * weight]],
        "updated.fc.bias": [1.99, 1.99],
        "updated.n.beta": [1 - 0.01 * beta, 1 + 0.01 * beta],
    }


def dump_bytes(tensors):
    header, data = {"__metadata__": METADATA}, b""
    for name, rows in tensors.items():
        nested = isinstance(rows[0], list)
        values = [row[0] for row in rows] if nested else rows
        dtype, code = ("I32", "i") if name == "labels" else ("F32", "f")
        header[name] = {
            "dtype": dtype,
            "shape": [len(rows), 1] if nested else [len(rows)],
            "data_offsets": [len(data), len(data) + 4 * len(values)],
        }
        data += struct.pack(f"<{len(values)}{code}", *values)
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def judge(content):
    from peer.repeat import repeat

    with tempfile.NamedTemporaryFile() as file:
        file.write(content)
        file.flush()
        return repeat(Path(file.name), 1e-5, "cpu")


@unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")
class RepeatTest(unittest.TestCase):
    def test_a_right_step_passes_with_noise_in_a_zero_gradient(self):
        agrees, lines = judge(dump_bytes(worked_step()))
        self.assertTrue(agrees, lines)

    def test_each_kind_of_fault_fails_and_is_named(self):
        for name, values in [
            ("loss", [0.8133]),
            ("loss", [math.nan]),
            ("grad.n.beta", [-0.5, 0.50005]),
            ("grad.fc.bias", [1e-4, 0]),
            ("grad.fc.bias", [0, math.nan]),
            ("grad.fc.bias", [0, 0, 0]),
            ("updated.fc.bias", [1.99, 1.990005]),
            ("updated.fc.bias", [1.99, math.inf]),
            ("updated.n.beta", [1, 0.99]),
            ("grad.n.gamma", [0, 0]),
            ("updated.n.beta", None),
        ]:
            with self.subTest(name=name, values=values):
                tensors = {k: v for k, v in (worked_step() | {name: values}).items() if v}
                agrees, lines = judge(dump_bytes(tensors))
                self.assertFalse(agrees)
                self.assertIn(name, "\n".join(lines[:3]))

    def test_a_cut_file_is_refused(self):
        for size in (0, 20, -4):
            with self.assertRaises(PeerError) as caught:
                judge(dump_bytes(worked_step())[:size])
            self.assertEqual(caught.exception.status, BAD_INPUT)
