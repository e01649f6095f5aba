"""Segmenters, detectors, upscalers and their kin, as PyTorch exports them."""

import itertools
from pathlib import Path

import timm
import torch
from dense_exports import NETWORKS, yolo
from onnx_files import node, onnx_model, tensor
from onnx_runtime import RuntimeTest
from torch import nn
from torch_exports import assert_trains_as_in_pytorch, build, export
from torchvision.models import detection, segmentation

EXAMPLES = Path(__file__).resolve().parents[3] / "models" / "examples"
# The outputs that are timed, where there are several. A detector's are its heads' convolutions.
OUTPUTS = {"fcn": 2, "yolov8": 9, "ssdlite": 12, "retinanet": 10, "three_heads": 3}
DETECTORS = "yolov8", "ssdlite", "retinanet"


class Exports(RuntimeTest):
    def test_each_network_trains_and_has_the_outputs_of_onnx_runtime(self):
        for name in NETWORKS:
            model, size = build(name, NETWORKS)
            for way in "default", "training":
                with self.subTest(name, way=way):
                    export(model, size, self.folder / "m.onnx", way)
                    self.assertEqual(self.assert_same_outputs("m.onnx"), OUTPUTS.get(name, 1))
                    flags = "--model=m.onnx", "--device=cpu", "--batch_size=3"
                    notes = self.json(*flags, "--num_batches=2", "--num_warmup_batches=0")["notes"]
                    self.assertEqual("is cut at" in " ".join(notes), name in DETECTORS)
                    self.assertEqual(self.json("check", *flags)["verdict"], "pass")

    def test_training_steps_agree_with_pytorch_in_fp64(self):
        names = "unet unet_bilinear group_norm_prelu three_heads style_transfer srresnet signal_cnn"
        for name in names.split():
            with self.subTest(name):
                model, size = build(name, NETWORKS)
                export(model, size, self.folder / "m.onnx", "training")
                assert_trains_as_in_pytorch(self, model, "m.onnx")

    def test_another_image_size_is_the_network_that_is_exported_at_that_size(self):
        for name, side in ("deeplabv3", (97, 50)), ("retinanet", (160, 72)), ("yolov8", (64, 160)):
            with self.subTest(name):
                model, size = build(name, NETWORKS)
                export(model, size, self.folder / "a.onnx", "training")
                export(model, (3, *side), self.folder / "b.onnx", "training")
                flag = "--image_size={}x{}".format(*side)
                rescaled = self.json("models", "--export=a.onnx", flag)
                self.assertEqual(rescaled | {"name": "b"}, self.json("models", "--export=b.onnx"))

    def test_the_example_files_are_the_networks_of_their_names(self):
        deeplab = segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
        for name, model in ("yolov8n", yolo()), ("deeplabv3_mobilenet", deeplab):
            with self.subTest(name):
                export(model.eval(), 320, self.folder / f"{name}.onnx", "training")
                example = self.json("models", f"--export={EXAMPLES / name}.json")
                self.assertEqual(example, self.json("models", f"--export={name}.onnx"))

    def test_what_is_left_for_later_is_refused_by_name_in_a_few_lines(self):
        def named(name):
            return lambda: timm.create_model(name, num_classes=5)

        image = 3, 64, 64
        for make, size, cause in (
            (lambda: yolo("yolo11n.yaml"), image, "attention"),
            (lambda: nn.Conv3d(3, 4, 3), (3, 5, 5, 5), "3-D convolution"),
            (named("resnest14d"), image, "over splits"),
            (named("convnextv2_atto"), image, "ReduceL2"),
            (lambda: detection.ssd300_vgg16(weights_backbone=None).backbone, (3, 300, 300), "L2"),
            (named("ecaresnet26t"), image, "ECA"),
            (named("nf_regnet_b0"), image, "NFNet"),
        ):
            with self.subTest(cause):
                torch.manual_seed(1)
                export(make().eval(), size, self.folder / "m.onnx", "training")
                result = self.attempt("models", "--export=m.onnx")
                self.assertEqual(result.returncode, 2)
                self.assertIn(cause, result.stderr)
                self.assertLess(len(result.stderr.splitlines()), 10, result.stderr)


class Operators(RuntimeTest):
    """Every setting of the operators that exporters use only in part."""

    def assert_same_after_a_convolution(self, nodes, tensors, sizes=(6, 5), opset=19):
        weights = [(i * 7 % 11 - 5) / 8 for i in range(36)]
        tensors = [tensor("w", [12, 3, *[1] * len(sizes)], weights), *tensors]
        nodes = [node("Conv", "x w", "z"), *nodes]
        (self.folder / "m.onnx").write_bytes(
            onnx_model(nodes, tensors, (2, 3, *sizes), opset=opset)
        )
        self.assert_same_outputs("m.onnx")

    def test_resize(self):
        coordinates = "half_pixel pytorch_half_pixel half_pixel_symmetric align_corners asymmetric"
        roundings = "round_prefer_floor round_prefer_ceil floor ceil"
        modes = [{"mode": "linear"}] + [{"nearest_mode": name} for name in roundings.split()]
        targets = [1, 1, 2.0, 1.4], [1, 1, 0.6, 3.0], [2, 12, 14, 1], [2, 12, 4, 15]
        for rule, mode, target in itertools.product(coordinates.split(), modes, targets):
            with self.subTest(rule, mode=mode, target=target):
                are_sizes = target[1] == 12
                values = target if are_sizes else [float(x) for x in target]
                inputs = "z - - t" if are_sizes else "z - t"
                resize = node("Resize", inputs, "y", coordinate_transformation_mode=rule, **mode)
                self.assert_same_after_a_convolution([resize], [tensor("t", [4], values)])

    def test_resize_in_older_opsets_and_of_a_signal(self):
        scales = [tensor("t", [4], [1.0, 1.0, 2.0, 3.0]), tensor("none", [0])]
        for mode in "nearest", "linear":
            for kind, opset in ("Upsample", 9), ("Resize", 10):
                nodes = [node(kind, "z t", "y", mode=mode)]
                self.assert_same_after_a_convolution(nodes, scales, opset=opset)
            nodes = [node("Resize", "z - t", "y", mode=mode)]
            self.assert_same_after_a_convolution(nodes, [tensor("t", [3], [1.0, 1.0, 2.5])], (7,))
        settings = {
            "coordinate_transformation_mode": "tf_half_pixel_for_nn",
            "nearest_mode": "floor",
        }
        nodes = [node("Resize", "z none t", "y", **settings)]
        self.assert_same_after_a_convolution(nodes, scales, opset=11)

    def test_transposed_convolutions(self):
        weights = [tensor("t", [12, 2, 3, 4], [(i * 5 % 13 - 6) / 8 for i in range(288)])]
        for settings in (
            {"strides": [2, 3], "pads": [1, 0, 2, 1], "output_padding": [1, 2]},
            {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
            {"strides": [2, 1], "auto_pad": "SAME_LOWER"},
            {"strides": [2, 2], "output_shape": [12, 9]},
            {"dilations": [2, 1], "group": 3},
        ):
            with self.subTest(settings):
                nodes = [node("ConvTranspose", "z t", "y", **settings)]
                self.assert_same_after_a_convolution(nodes, weights)

    def test_blocks_padding_and_norms(self):
        tensors = [tensor("pads", [8], [0, 0, 2, 0, 0, 0, 5, 3])]
        tensors += [tensor("gamma", [12], [0.5 + i / 8 for i in range(12)])]
        for one in (
            node("DepthToSpace", "z", "y", blocksize=2),
            node("DepthToSpace", "z", "y", blocksize=2, mode="CRD"),
            node("SpaceToDepth", "z", "y", blocksize=2),
            node("Pad", "z pads", "y", mode="reflect"),
            node("Pad", "z pads", "y", mode="edge"),
            node("GroupNormalization", "z gamma gamma", "y", num_groups=3),
        ):
            self.assert_same_after_a_convolution([one], tensors, (6, 4), opset=21)
