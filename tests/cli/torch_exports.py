"""torchvision's families, PyTorch's ways to export them, and a check of an exported step."""

import contextlib
import copy
import io
import warnings

import torch
from onnx_runtime import ONE_STEP
from peer.repeat import repeat
from torchvision import models
from torchvision.models.resnet import BasicBlock, Bottleneck


def _narrow_vgg():
    model = models.VGG(models.vgg.make_layers([8, "M", 16, "M", 16, 16, "M"]), init_weights=False)
    model.classifier[0] = torch.nn.Linear(16 * 7 * 7, 64)
    model.classifier[3] = torch.nn.Linear(64, 64)
    model.classifier[6] = torch.nn.Linear(64, 10)
    return model


# Each family's model and image size. Some are shallow, since depth adds no kind of node.
FAMILIES = {
    "resnet": (lambda: models.ResNet(BasicBlock, [1, 2, 1, 1]), 64),
    "resnext": (lambda: models.ResNet(Bottleneck, [2, 1, 1, 1], groups=32, width_per_group=4), 64),
    "vgg": (_narrow_vgg, 56),
    "mnasnet": (models.mnasnet0_5, 64),
    "densenet": (lambda: models.DenseNet(block_config=(2, 3, 2, 2)), 64),
    "squeezenet": (models.squeezenet1_0, 100),
    "googlenet": (
        lambda: models.GoogLeNet(10, False, transform_input=True, init_weights=False),
        96,
    ),
    "mobilenet_v2": (models.mobilenet_v2, 64),
    "mobilenet_v3": (models.mobilenet_v3_small, 64),
    "regnet_y": (models.regnet_y_400mf, 64),
    "efficientnet": (models.efficientnet_b0, 64),
    "shufflenet": (models.shufflenet_v2_x0_5, 64),
    "convnext": (models.convnext_tiny, 64),
}

WAYS = {
    "default": {"dynamo": True, "verbose": False},
    "legacy": {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}},
    "training": {
        "dynamo": False,
        "training": torch.onnx.TrainingMode.TRAINING,
        "do_constant_folding": False,
    },
}


def _batch_of(count, size):
    """`size` is the side of a square colour image, or the shape of one example."""
    return torch.randn(count, *((3, size, size) if isinstance(size, int) else size))


def build(family, networks=FAMILIES):
    """A model in which every parameter and running statistic bears on the outputs."""
    make, size = networks[family]
    torch.manual_seed(1)
    model = make()
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name.endswith("bias"):
                parameter.normal_(0, 0.1)
            elif parameter.squeeze().dim() <= 1:
                parameter.uniform_(0.5, 1)
            else:
                parameter.normal_(0, (1.5 / parameter[0].numel()) ** 0.5)
        # With full-size branches, a deep random ResNet magnifies rounding a thousandfold, in ONNX
        # Runtime too. Training leaves the branches small.
        for block in model.modules():
            if isinstance(block, Bottleneck):
                block.bn3.weight *= 0.25
        norms = [
            x for x in model.modules() if isinstance(x, torch.nn.BatchNorm1d | torch.nn.BatchNorm2d)
        ]
        for norm in norms:
            norm.momentum = 1.0
        model(_batch_of(8, size))
        # A training export runs the model once, which must not move these statistics.
        for norm in norms:
            norm.momentum = 0.0
    return model.eval(), size


def export(model, size, path, way, opset=20):
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        example = (_batch_of(2, size),)
        torch.onnx.export(copy.deepcopy(model), example, path, opset_version=opset, **WAYS[way])


def assert_trains_as_in_pytorch(test, model, file):
    """Holds a step of the file, which was exported from the model, to PyTorch's in fp64."""
    flags = f"--model={file}", "--batch_size=3", "--init_learning_rate=0.1"
    record = test.json(*flags, "--device=reference", *ONE_STEP)
    agrees, lines = repeat(test.folder / "dump", 1e-5, "cpu")
    test.assertTrue(agrees, "\n".join(lines))
    count = sum(parameter.numel() for parameter in model.parameters())
    test.assertEqual(record["model"]["parameters"], count)
