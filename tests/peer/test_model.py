import unittest

from peer.model import (
    Shape,
    decays,
    overwritable,
    parameter_shapes,
    pool_ceil_mode,
    read_layers,
    window,
)


def axes(size, kernel, stride, padding):
    return window({"kernel": kernel, "stride": stride, "padding": padding}, Shape(size, size, 1))


CONV = {"type": "conv", "filters": 4, "kernel": [1, 3], "stride": [2, 1], "padding": "same"}
LAYERS = read_layers(
    {
        "input": [8, 6, 2],
        "layers": [
            {"name": "c", **CONV, "groups": 2, "bias": False},
            {"name": "n", "type": "batch_norm", "scale": False},
            {"name": "r", "type": "relu"},
            {"name": "sum", "type": "add", "inputs": ["r", "n"]},
            {"name": "wide", "type": "pad_channels", "before": 1, "after": 2},
            {"name": "both", "type": "concat", "inputs": ["wide", "r"]},
            {"name": "fc", "type": "dense", "units": 5, "bias": True},
        ],
    }
)


class ModelTest(unittest.TestCase):
    def test_same_padding_puts_the_odd_pixel_last(self):
        for size, kernel, stride, wanted in [
            (224, 7, 2, (2, 3, 112)),
            (112, 3, 2, (0, 1, 56)),
            (7, 3, 2, (1, 1, 4)),
            (56, 1, 2, (0, 0, 28)),
        ]:
            rows, _ = axes(size, kernel, stride, "same")
            self.assertEqual((rows.before, rows.after, rows.outputs), wanted)

    def test_padding_that_no_window_reaches_needs_no_copy(self):
        self.assertTrue(axes(224, 7, 2, [3, 2, 3, 2])[0].fits_symmetric())
        self.assertFalse(axes(224, 7, 2, "same")[0].fits_symmetric())

    def test_ceil_mode_stands_in_for_one_sided_pool_padding(self):
        for case, wanted in [
            ((112, 3, 2, "same"), True),
            ((35, 3, 1, "same"), False),
            ((112, 3, 2, "valid"), False),
            ((8, 2, 1, "same"), None),
            ((8, 3, 1, [2, 2, 2, 2]), None),
            ((8, 3, 2, [0, 1, 0, 0]), None),
        ]:
            self.assertIs(pool_ceil_mode(axes(*case)), wanted, case)

    def test_parameters_have_the_layouts_of_a_dump(self):
        self.assertEqual(
            parameter_shapes(LAYERS),
            {"c.weight": (4, 1, 3, 1), "n.beta": (4,), "fc.weight": (5, 264), "fc.bias": (5,)},
        )

    def test_only_batch_norm_escapes_weight_decay(self):
        decayed = [name for name in parameter_shapes(LAYERS) if decays(name)]
        self.assertEqual(decayed, ["c.weight", "fc.weight", "fc.bias"])

    def test_an_output_that_is_read_again_is_not_overwritten(self):
        self.assertEqual({LAYERS[at].name for at in overwritable(LAYERS)}, {"c", "sum", "both"})
