"""Networks that are no plain classifiers: segmenters, detectors, upscalers and their kin."""

import os
import tempfile

import timm
import torch
from torch import nn
from torch.nn import functional
from torchvision.models import detection, segmentation


def _twice(inputs, outputs, norm=nn.BatchNorm2d, activation=nn.ReLU):
    def once(channels):
        return [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), norm(outputs), activation()]

    return nn.Sequential(*once(inputs), *once(outputs))


class UNet(nn.Module):
    """The way up is transposed convolutions, or else bilinear resizes."""

    def __init__(self, bilinear=False, **parts):
        super().__init__()
        widths = 8, 16, 32
        self.downs = nn.ModuleList(
            _twice(a, b, **parts) for a, b in zip((3, *widths), widths, strict=False)
        )
        self.ups = nn.ModuleList(
            nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True)
            if bilinear
            else nn.ConvTranspose2d(2 * width, width, 2, 2)
            for width in (16, 8)
        )
        self.joins = nn.ModuleList(_twice((3 if bilinear else 2) * w, w, **parts) for w in (16, 8))
        self.head = nn.Conv2d(8, 2, 1)

    def forward(self, x):
        skips = [self.downs[0](x)]
        for down in self.downs[1:]:
            skips.append(down(functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, join in zip(self.ups, self.joins, strict=True):
            x, skip = up(x), skips.pop()
            # The best-known U-Net pads for odd sizes, and so brings arithmetic on shapes.
            rows, columns = skip.shape[2] - x.shape[2], skip.shape[3] - x.shape[3]
            x = functional.pad(
                x, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2]
            )
            x = join(torch.cat([skip, x], 1))
        return self.head(x)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class Dncnn(nn.Sequential):
    def __init__(self):
        super().__init__(
            nn.Conv2d(3, 16, 3, padding=1),
            nn.ReLU(),
            _twice(16, 16),
            nn.Conv2d(16, 3, 3, padding=1),
        )

    def forward(self, x):
        return x - super().forward(x)


def espcn():
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 5, padding=2), nn.Tanh(), nn.Conv2d(16, 27, 3, padding=1)),
        nn.PixelShuffle(3),
    )


def srresnet():
    def block():
        return Residual(
            *(nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16), nn.PReLU(16)),
            *(nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16)),
        )

    return nn.Sequential(
        *(nn.Conv2d(3, 16, 9, padding=4), nn.PReLU(), Residual(block(), block())),
        *(nn.Conv2d(16, 64, 3, padding=1), nn.PixelShuffle(2), nn.PReLU()),
        *(nn.Conv2d(16, 3, 9, padding=4), nn.Tanh()),
    )


def style_transfer():
    def layer(inputs, outputs, kernel, stride=1, affine=True):
        return nn.Sequential(
            nn.ReflectionPad2d(kernel // 2),
            nn.Conv2d(inputs, outputs, kernel, stride),
            nn.InstanceNorm2d(outputs, affine=affine),
            nn.ReLU(),
        )

    return nn.Sequential(
        *(layer(3, 8, 9), layer(8, 16, 3, 2), Residual(layer(16, 16, 3, affine=False))),
        *(nn.Upsample(scale_factor=2), layer(16, 8, 3)),
        nn.ConvTranspose2d(8, 6, 3, 2, 1, 1),
        nn.Conv2d(6, 3, 3, padding=1, padding_mode="reflect"),
    )


def signal_cnn():
    return nn.Sequential(
        *(nn.Conv1d(3, 16, 7, 2, 3), nn.BatchNorm1d(16), nn.ReLU(), nn.MaxPool1d(3, 2, 1)),
        *(nn.Conv1d(16, 16, 3, padding=2, dilation=2, groups=4), nn.GroupNorm(4, 16), nn.PReLU(16)),
        *(nn.AvgPool1d(2), nn.ConvTranspose1d(16, 8, 4, 2, 1), nn.ConstantPad1d((1, 2), 0)),
        *(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(8, 5)),
    )


class ThreeHeads(nn.Module):
    """Its first output also feeds the others."""

    def __init__(self):
        super().__init__()
        self.body = _twice(3, 8)
        self.mask = nn.Conv2d(8, 3, 3, 2)
        self.count = nn.Linear(8, 1)

    def forward(self, x):
        features = self.body(x)
        return features, self.mask(features).sigmoid(), self.count(features.mean((2, 3)))


class Heads(nn.Module):
    """A detector of torchvision without its Python post-processing."""

    def __init__(self, detector):
        super().__init__()
        self.backbone, self.head = detector.backbone, detector.head

    def forward(self, x):
        return tuple(self.head(list(self.backbone(x).values())).values())


def yolo(name="yolov8n.yaml"):
    # Without these, importing it goes online and writes settings into the home folder.
    os.environ.update(
        YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=tempfile.gettempdir()
    )
    from ultralytics.nn.tasks import DetectionModel

    return DetectionModel(name, verbose=False)


_BARE = {"weights": None, "weights_backbone": None, "num_classes": 5}

# Each network, and the shape of one example.
NETWORKS = {
    "dncnn": (Dncnn, (3, 20, 24)),
    "one_logit": (lambda: timm.create_model("resnet10t", num_classes=1), (3, 64, 64)),
    "unet": (UNet, (3, 22, 28)),
    "unet_bilinear": (lambda: UNet(bilinear=True), (3, 22, 28)),
    "deeplabv3": (lambda: segmentation.deeplabv3_mobilenet_v3_large(**_BARE), (3, 65, 80)),
    "fcn": (lambda: segmentation.fcn_resnet50(aux_loss=True, **_BARE), (3, 33, 40)),
    "lraspp": (lambda: segmentation.lraspp_mobilenet_v3_large(**_BARE), (3, 65, 80)),
    "hrnet": (lambda: timm.create_model("hrnet_w18_small", num_classes=10), (3, 64, 64)),
    "yolov8": (yolo, (3, 96, 128)),
    "ssdlite": (lambda: Heads(detection.ssdlite320_mobilenet_v3_large(**_BARE)), (3, 160, 160)),
    "retinanet": (lambda: Heads(detection.retinanet_resnet50_fpn_v2(**_BARE)), (3, 96, 96)),
    "espcn": (espcn, (3, 12, 10)),
    "srresnet": (srresnet, (3, 12, 10)),
    "style_transfer": (style_transfer, (3, 20, 16)),
    "signal_cnn": (signal_cnn, (3, 100)),
    "efficientnetv2": (lambda: timm.create_model("tf_efficientnetv2_b0"), (3, 64, 64)),
    "group_norm_prelu": (
        lambda: UNet(norm=lambda channels: nn.GroupNorm(4, channels), activation=nn.PReLU),
        (3, 12, 16),
    ),
    "three_heads": (ThreeHeads, (3, 9, 12)),
}
