"""Files that PyTorch exported."""

import timm
import torch
from onnx_runtime import RuntimeTest
from torch import nn
from torch_exports import FAMILIES, WAYS, assert_trains_as_in_pytorch, build, export


class Oddities(nn.Module):
    """These layers and settings are in no family."""

    def __init__(self):
        super().__init__()
        self.dilated = nn.Conv2d(3, 8, (3, 2), (1, 2), (2, 1), (2, 3))
        self.pools = nn.Sequential(
            nn.AvgPool2d(3, 2, 1, ceil_mode=True),
            nn.AvgPool2d(3, 1, 1, count_include_pad=False),
            nn.ZeroPad2d((1, 0, 2, 1)),
            nn.MaxPool2d(2, 2, 1, ceil_mode=True),
        )
        self.functions = nn.ModuleList(
            [
                nn.LeakyReLU(0.2),
                nn.Tanh(),
                nn.GELU(),
                nn.GELU("tanh"),
                nn.Hardswish(),
                nn.Hardsigmoid(),
            ]
        )
        self.head = nn.Sequential(nn.LazyLinear(9), nn.BatchNorm1d(9), nn.SiLU(), nn.Linear(9, 5))

    def forward(self, x):
        x = self.pools(self.dilated((x - 0.5) / 0.25))[:, 1:7, 1:]
        x = torch.cat([function(x) for function in self.functions], 1)
        return self.head((x * x.amax((2, 3), keepdim=True) - 0.2 * x).flatten(1))


class Exports(RuntimeTest):
    def test_each_family_in_each_way_has_the_logits_of_onnx_runtime(self):
        for family in FAMILIES:
            model, size = build(family)
            has_norms = any(isinstance(x, nn.BatchNorm2d) for x in model.modules())
            for way in WAYS:
                with self.subTest(family, way=way):
                    name = f"{family}_{way}.onnx"
                    export(model, size, self.folder / name, way)
                    self.assert_same_logits(name, name.replace("training", "legacy"))
                    said = self.cnnbench("models", f"--export={name}").stderr
                    self.assertEqual(
                        "exporter folded this" in said, has_norms and way != "training"
                    )
            for path in self.folder.glob("*.onnx*"):
                path.unlink()

    def test_rare_layers_at_several_opsets(self):
        torch.manual_seed(1)
        # At 22 pixels the last pool drops a window that lies wholly in its padding. ONNX Runtime
        # infers the wrong shape for that, and then refuses the legacy exporter's newer opsets.
        cases = ("default", 20, 22), ("legacy", 11, 22), ("legacy", 13, 24), ("legacy", 20, 24)
        for way, opset, size in cases:
            with self.subTest(way, opset=opset):
                model = Oddities().eval()
                model(torch.randn(2, 3, size, size))
                export(model, size, self.folder / f"{way}{opset}.onnx", way, opset)
                self.assert_same_logits(f"{way}{opset}.onnx")

    def test_a_pretrained_resnet50(self):
        model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
        export(model, 224, self.folder / "resnet50.onnx", "default")
        self.assert_same_logits("resnet50.onnx")

    def test_training_steps_agree_with_pytorch_in_fp64(self):
        for family, drop_paths in ("efficientnet", 9), ("convnext", 17):
            with self.subTest(family):
                model, size = build(family)
                export(model, size, self.folder / "m.onnx", "training")
                assert_trains_as_in_pytorch(self, model, "m.onnx")
                types = [x["type"] for x in self.json("models", "--export=m.onnx")["layers"]]
                self.assertEqual(types.count("drop_path"), drop_paths)
                flags = "--model=m.onnx", "--batch_size=3", "--init_learning_rate=0.1"
                self.assertEqual(self.json("check", *flags, "--device=cpu")["verdict"], "pass")
