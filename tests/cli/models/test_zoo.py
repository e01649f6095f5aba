import csv
import json
from collections import Counter
from pathlib import Path

from program import ProgramTest

# Counted from the graphs of tf_cnn_benchmarks at commit 8fb7907.
with open((Path(__file__).parents[1] / "tf_models.tsv"), encoding="utf-8") as table:
    ORIGINAL = list(csv.DictReader(table, delimiter="\t"))

# The counts leave these out, since TensorFlow has them as plain arithmetic.
UNCOUNTED = {"add", "global_avg_pool", "pad_channels", "pad"}

# The well-known sizes of these networks with 1000 classes.
PUBLISHED_RESNET_PARAMETERS = {
    18: 11_689_512,
    34: 21_797_672,
    50: 25_557_032,
    101: 44_549_160,
    152: 60_192_808,
    200: 64_673_832,
}
PUBLISHED_MOBILENET = {"parameters": 3_504_872, "forward_macs": 300_774_272}
# The parameters and multiply-adds of torchvision 0.28's models.
TORCHVISION = {
    "resnext50_32x4d": (25_028_904, 4_230_479_872),
    "regnet_y_1_6gf": (11_202_430, 1_612_076_160),
    "mobilenet_v3_large": (5_483_032, 216_589_760),
    "efficientnet_b0": (5_288_548, 385_814_752),
    "convnext_tiny": (28_589_128, 4_455_531_264),
}


def original_schedule(name, data_name):
    imagenet = {"boundary_epochs": [30, 60, 80, 90], "reference_batch_size": 256}
    if name == "ssd300":
        return {"rates": [1e-3], "reference_batch_size": 32}
    if name.startswith("official_resnet"):
        return {"rates": [0.1, 0.01, 0.001, 1e-4, 1e-5], **imagenet}
    if name.startswith("resnet") and data_name == "imagenet":
        return {"rates": [0.128, 0.0128, 0.00128, 1.28e-4, 1.28e-5], "warmup_epochs": 5, **imagenet}
    if name.startswith("resnet"):
        return {"rates": [0.1, 0.01, 0.001, 0.0002], "boundary_epochs": [82, 123, 300]}
    if name.startswith("densenet"):
        return {"rates": [0.1, 0.01, 0.001, 0.0001], "boundary_epochs": [150, 225, 300]}
    if (name, data_name) == ("alexnet", "cifar10"):
        return {"rates": [0.1], "decay_epochs": 100, "decay_factor": 0.1}
    return 0.025 if (name, data_name) == ("nasnet", "cifar10") else 0.005


class Zoo(ProgramTest):
    def listed(self):
        return {(row["name"], row["data_name"]): row for row in self.json("models")}

    def export(self, name, data_name="imagenet"):
        return self.json("models", f"--export={name}", f"--data_name={data_name}")

    def test_parameters_macs_and_batch_sizes_are_the_originals(self):
        listed = self.listed()
        self.assertEqual(len(ORIGINAL), 35)
        for row in ORIGINAL:
            for key in ("parameters", "forward_macs", "default_batch_size"):
                with self.subTest(row["name"], key=key):
                    self.assertEqual(listed[row["name"], row["data_name"]][key], int(row[key]))

    def test_inputs_classes_and_layers_by_type_are_the_originals(self):
        for row in ORIGINAL:
            with self.subTest(row["name"]):
                model = self.export(row["name"], row["data_name"])
                types = Counter(x["type"] for x in model["layers"] if x["type"] not in UNCOUNTED)
                if row["name"].startswith("nasnet"):  # its joins were not counted
                    del types["concat"]
                counts = " ".join(f"{name}={types[name]}" for name in sorted(types))
                self.assertEqual(counts, row["layers"])
                self.assertEqual(model["input"], [int(row["image_size"])] * 2 + [3])
                self.assertEqual(model["classes"], int(row["classes"]))

    def test_official_resnets_have_the_published_sizes(self):
        listed = self.listed()
        for depth, published in PUBLISHED_RESNET_PARAMETERS.items():
            widths = [(256 if depth >= 50 else 64) << stage for stage in range(4)]
            one_more_class = widths[-1] + 1
            needless_projection = 0 if depth >= 50 else 64 * 64 + 2 * 64
            v1 = published + one_more_class + needless_projection
            shortcut_norms = 2 * sum(widths)
            for name, parameters in (f"{depth}", v1), (f"{depth}_v2", v1 - shortcut_norms):
                with self.subTest(name):
                    row = listed[f"official_resnet{name}", "imagenet"]
                    self.assertEqual(row["parameters"], parameters)
                    self.assertEqual(row["default_batch_size"], 128 if depth == 50 else 32)
        for name in "official_resnet50", "official_resnet50_v2":
            self.assertEqual(
                listed[name, "imagenet"]["forward_macs"],
                listed["resnet50_v1.5", "imagenet"]["forward_macs"],
            )

    def test_todays_networks_have_torchvisions_sizes(self):
        listed = self.listed()
        for name, counts in TORCHVISION.items():
            row = listed[name, "imagenet"]
            self.assertEqual((row["parameters"], row["forward_macs"]), counts, name)

    def test_unet_and_ssd300_have_their_counts(self):
        unet, ssd = (self.listed()[key] for key in (("unet", "custom"), ("ssd300", "coco")))
        self.assertEqual((unet["parameters"], unet["default_batch_size"]), (31_037_698, 8))
        counts = ssd["parameters"], ssd["forward_macs"], ssd["default_batch_size"]
        self.assertEqual(counts, (19_972_534, 15_862_078_720, 32))
        model = self.export("ssd300", "coco")
        types = Counter(layer["type"] for layer in model["layers"])
        self.assertEqual((types["conv"], types["batch_norm"], len(model["outputs"])), (51, 29, 12))

    def test_the_small_resnets_have_their_usual_names_too(self):
        for name in "resnet18", "resnet34":
            self.assertEqual(self.export(name), self.export(f"official_{name}"))

    def test_image_size_rescales_every_model_that_pools_globally(self):
        for name, data_name in self.listed():
            size = {"cifar10": 64, "coco": 512}.get(data_name, 160)
            flags = [f"--export={name}", f"--data_name={data_name}", f"--image_size={size}"]
            with self.subTest(name, data_name=data_name):
                if name.startswith(("trivial", "lenet", "alexnet", "overfeat", "vgg", "mlp")):
                    cause = "flat list" if name == "mlp" else "does not pool globally"
                    self.assert_refused(["models", *flags], f"--image_size={size}", cause)
                else:
                    self.assertEqual(self.json("models", *flags)["input"], [size, size, 3])

    def test_runs_at_other_image_sizes_are_other_work(self):
        job = ["--model=resnet20", "--device=cpu", "--batch_size=2", "--num_batches=2"]
        for size in 0, 32, 16:
            log = self.cnnbench(*job, f"--image_size={size}", f"--json={size}.json").stdout
            (self.folder / f"{size}.log").write_text(log)
        self.assertNotEqual(self.attempt("compare", "0.json", "32.json").returncode, 2)
        for kind in "json", "log":
            cause = "image size the model's own against 16"
            self.assert_refused(["compare", f"0.{kind}", f"16.{kind}"], cause)
        self.cnnbench("sweep", *job, "--image_size=16", "--repeat=1", "--out=swept")
        self.assertNotEqual(self.attempt("compare", "swept", "16.json").returncode, 2)
        again = self.cnnbench("sweep", *job, "--image_size=16", "--repeat=1", "--out=swept")
        self.assertIn("Keeping 1 finished run", again.stdout)

    def test_mobilenet_is_the_published_network_under_a_second_classifier(self):
        row = self.listed()["mobilenet", "imagenet"]
        self.assertEqual(row["parameters"], PUBLISHED_MOBILENET["parameters"] + 1281 + 1002 * 1001)
        self.assertEqual(row["forward_macs"], PUBLISHED_MOBILENET["forward_macs"] + 1280 + 1001**2)

    def test_depthwise_convolutions_are_one_call_of_a_depthwise_kernel(self):
        layers = self.export("mobilenet")["layers"]
        depthwise = {layer["name"] for layer in layers if layer.get("groups", 1) > 1}
        plan = self.json("plan", "--model=mobilenet", "--device=cpu", "--batch_size=2")
        operations = [row for row in plan["operations"] if row["layers"] in depthwise]
        operations = [row for row in operations if row["flops"] > 0]
        self.assertEqual(len(operations), 17 * 3)
        for row in operations:
            with self.subTest(row["layers"], steps=row["steps"]):
                self.assertEqual(row["engine"], "cnnbench depthwise")
                self.assertEqual(row["launches"], 1)

    def test_each_model_has_the_originals_learning_rate(self):
        for name, data_name in self.listed():
            with self.subTest(name, data_name=data_name):
                schedule = self.export(name, data_name)["learning_rate"]
                if isinstance(schedule, dict):
                    unused = (0, 1, [])
                    schedule = {key: x for key, x in schedule.items() if x not in unused}
                self.assertEqual(schedule, original_schedule(name, data_name))

    def test_every_model_reads_back_from_its_export(self):
        for name, data_name in self.listed():
            with self.subTest(name):
                model = self.export(name, data_name)
                (self.folder / "model.json").write_text(json.dumps(model))
                self.assertEqual(self.json("models", "--export=model.json"), model)

    def test_the_alexnets_stay_finite_at_their_own_rates(self):
        for data_name, batch_size, steps in ("cifar10", 8, 20), ("imagenet", 2, 6):
            model = "--model=alexnet", f"--data_name={data_name}", f"--batch_size={batch_size}"
            length = "--num_warmup_batches=0", f"--num_batches={steps}"
            losses = self.json(*model, *length, "--device=cpu")["loss"]
            self.assertLess(max(losses), 3 * losses[0])

    def test_a_name_alone_means_imagenet_where_there_is_a_choice(self):
        for name, data_name in ("alexnet", "imagenet"), ("resnet20", "cifar10"):
            self.assertEqual(self.json("models", f"--export={name}")["data_name"], data_name)
        self.assert_refused(["--model=vgg16", "--data_name=cifar10"], "made for imagenet")

    def test_the_originals_other_models_are_refused_by_name(self):
        for name in "ncf", "deepspeech2":
            self.assert_refused([f"--model={name}", "--data_name=coco"], name, "not supported")
