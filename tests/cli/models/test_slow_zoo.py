from peer.repeat import repeat
from program import ProgramTest

ONE_OF_EACH_FAMILY = {
    "imagenet": "trivial lenet alexnet vgg11 googlenet inception3 resnet50_v2 "
    "official_resnet18 official_resnet18_v2 mobilenet nasnet nasnetlarge "
    "resnext50_32x4d regnet_y_1_6gf mobilenet_v3_large efficientnet_b0 convnext_tiny",
    "cifar10": "alexnet resnet20 resnet20_v2 densenet40_k12 nasnet",
    "mnist": "mlp",
    "custom": "unet",
    "coco": "ssd300",
}

REPEATED_IN_PYTORCH = [
    ("googlenet", "imagenet", 1),
    ("inception3", "imagenet", 1),
    ("mobilenet", "imagenet", 2),
    ("alexnet", "cifar10", 2),
    ("densenet40_k12", "cifar10", 2),
    ("resnet20_v2", "cifar10", 2),
]


class Families(ProgramTest):
    def test_check_passes_on_the_cpu(self):
        for data_name, names in ONE_OF_EACH_FAMILY.items():
            for name in names.split():
                with self.subTest(name, data_name=data_name):
                    model = f"--model={name}", f"--data_name={data_name}"
                    result = self.json("check", *model, "--device=cpu", "--batch_size=2")
                    self.assertEqual(result["verdict"], "pass")

    def test_the_references_step_agrees_with_pytorch_in_fp64(self):
        for name, data_name, batch_size in REPEATED_IN_PYTORCH:
            with self.subTest(name):
                self.cnnbench(
                    f"--model={name}",
                    f"--data_name={data_name}",
                    f"--batch_size={batch_size}",
                    "--device=reference",
                    "--num_warmup_batches=0",
                    "--num_batches=1",
                    "--dump_step=step.safetensors",
                )
                agrees, lines = repeat(self.folder / "step.safetensors", 1e-5, "cpu")
                self.assertTrue(agrees, "\n".join(lines))
