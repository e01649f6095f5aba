import csv
import json

from program import TINY, ProgramTest

SIDES = ["speedup", "--baseline=reference", "--device=cpu", "--batch_size=8"]
STAGES = [*SIDES, "--model=stack.json", "--table=stages"]
STACK = [
    {"name": "a", "type": "dense", "units": 12},
    {"name": "sa", "type": "sigmoid"},
    {"name": "=b|", "type": "dense", "units": 7},
    {"name": "sb", "type": "sigmoid"},
    {"name": "out", "type": "dense", "units": 3},
]


def record(layers, images_per_sec=100, precision="fp32", loss=(2.0, 1.9, 1.8), **config):
    return {
        "format": 1,
        "complete": True,
        "config": {"model": "m", "batch_size": 10, "precision": precision, **config},
        "device": {"kind": "gpu", "name": f"Card {images_per_sec}"},
        "images_per_sec": images_per_sec,
        "loss": loss,
        "layers": [
            {"name": name, "forward_seconds": seconds / 4, "backward_seconds": 3 * seconds / 4}
            for name, seconds in layers.items()
        ],
    }


def figures(row):
    return row["name"], row["baseline_seconds"], row["device_seconds"], row["ratio"]


class Speedup(ProgramTest):
    def setUp(self):
        super().setUp()
        model = {"format": 1, "name": "stack", "input": 9, "classes": 3, "layers": STACK}
        self.save("stack.json", model)

    def save(self, name, content):
        (self.folder / name).write_text(json.dumps(content))
        return name

    def of_records(self, baseline, device, status=0):
        files = self.save("a.json", baseline), self.save("b.json", device)
        return self.json("speedup", *files, status=status)

    def test_a_row_is_the_smallest_group_that_both_sides_time(self):
        result = self.of_records(
            record({"a+b": 4, "c": 2, "d": 8, "e": 1}),
            record({"a": 1, "b+c": 1, "d": 0.5, "e": 0}, images_per_sec=400),
        )
        rows = [("a+b+c", 6, 2, 3), ("d", 8, 0.5, 16), ("e", 1, 0, None)]
        self.assertEqual([figures(row) for row in result["rows"]], rows)
        self.assertEqual(figures(result["total"]), ("total", 0.1, 0.025, 4))

    def test_losses_must_agree_as_closely_as_the_precisions_allow(self):
        for loss, precision, verdict in (
            ((2.001, 1.91, 1.83), "fp32", "pass"),
            ((2.01, 1.9, 1.8), "fp32", "fail"),
            ((2.01, 1.9, 1.8), "fp16", "pass"),
            ((2.0, 2.0, 2.0), "fp16", "fail"),
            ((), "fp32", "skip"),
        ):
            device = record({}, precision=precision, loss=loss)
            result = self.of_records(record({}), device, status=int(verdict == "fail"))
            self.assertEqual(result["verdict"], verdict)

    def test_other_work_and_other_files_are_refused(self):
        self.save("a.json", record({}, data_name="mnist"))
        for other, cause in (
            (record({}, batch_size=20), "batch_size is 10 on the baseline and 20 on the device"),
            (record({}, gradient_clip=2), "gradient_clip is not set on the baseline"),
            (record({}, data_name="mnist", data_dir="x"), "mnist (real data) on the device"),
            ({**record({}), "complete": False}, "'b.json': its run is not complete"),
            ({"baseline_runs": 1, "device_runs": []}, "'b.json': it holds no run"),
            ({"device_runs": [record({})] * 2}, "not stages"),
            ([], "'b.json': not the record of a run"),
        ):
            self.assert_refused(["speedup", "a.json", self.save("b.json", other)], cause)
        self.assert_refused(["speedup", "a.json", "a.json", "--json=./a.json"], "an input")
        self.assert_refused(["speedup", "a.json", "a.json", "--use_fp16"], "--use_fp16 has no")
        self.assert_refused(["speedup", "--csv", "a.json", "b.json"], "--csv=FILE")
        self.assert_refused(["speedup", "--csv=-", "--json=-"], "both name")
        self.assert_refused(["speedup", "--baseline=tpu"], "--baseline must be")
        self.assert_refused([*SIDES, f"--model={TINY}", "--table=stages"], "perceptron")

    def test_any_model_has_a_row_a_layer(self):
        result = self.json(*SIDES, f"--model={TINY}", "--num_batches=3")
        names = "+".join(row["name"] for row in result["rows"]).split("+")
        self.assertEqual(
            names, ["c1", "n1", "r1", "c2", "sum", "p1", "gap", "fc", "loss", "update"]
        )
        self.assertEqual((result["table"], result["verdict"]), ("layers", "pass"))
        sides = [(result[s]["kind"], result[s]["precision"]) for s in ("baseline", "device")]
        self.assertEqual(sides, [("reference", "fp64"), ("cpu", "fp32")])

    def test_stages_add_up_and_pre_training_lowers_each_error(self):
        result = self.json(*STAGES, "--num_batches=100")
        names = ["pre-training a (12 units)", "pre-training =b| (7 units)", "fine-tuning"]
        self.assertEqual([row["name"] for row in result["rows"]], names)
        self.assertEqual(result["verdict"], "pass")
        for side in ("baseline", "device"):
            runs = result[f"{side}_runs"]
            seconds = [800 / run["images_per_sec"] for run in runs]
            for row, expected in zip(result["rows"], seconds, strict=True):
                self.assertAlmostEqual(row[f"{side}_seconds"], expected)
            self.assertAlmostEqual(result["total"][f"{side}_seconds"], sum(seconds))
            for run in runs[:2]:
                self.assertLess(run["loss"][-1], 0.7 * run["warmup_loss"][0])
        self.assertIn("A projection, not a measurement", " ".join(result["notes"]))

    def test_every_format_names_both_processors_and_precisions(self):
        result = self.cnnbench(*STAGES, "--markdown=t.md", "--csv=-", "--json=t.json")
        saved = json.loads((self.folder / "t.json").read_text())
        markdown = (self.folder / "t.md").read_text()
        for text in (result.stdout, result.stderr, markdown):
            for phrase in ("plain loops", "fp64", "fp32", "fine-tuning", "total"):
                self.assertIn(phrase, text)
        self.assertIn(r"| pre-training =b\| (7 units) |", markdown)
        total = list(csv.DictReader(result.stdout.splitlines()))[-1]
        self.assertAlmostEqual(float(total["ratio"]) / saved["total"]["ratio"], 1, places=4)

    def test_sides_may_come_from_different_machines(self):
        self.cnnbench(*STAGES, "--baseline=none", "--device=reference", "--json=there.json")
        self.cnnbench(*STAGES, "--baseline=none", "--json=here.json")
        live = ["speedup", "--baseline=there.json", "--model=stack.json", "--device=cpu"]
        for command in (["speedup", "there.json", "here.json"], [*live, "--batch_size=8"]):
            result = self.json(*command)
            self.assertEqual((result["table"], result["verdict"]), ("stages", "pass"))
            self.assertEqual(result["baseline"]["kind"], "reference")
        self.assert_refused([*live, "--batch_size=8", "--num_batches=4"], "num_batches is 10")

    def test_mlp_has_the_classic_stages_and_without_a_gpu_one_column(self):
        result = self.json("speedup", "--batch_size=2", "--num_batches=1", "--num_warmup_batches=0")
        units = [run["config"].get("pretrained_units") for run in result["baseline_runs"]]
        self.assertEqual(units, [1050, 4901, 500, None])
        if result["device"] is not None:
            self.skipTest("this machine has a GPU")
        self.assertEqual(figures(result["total"])[2:], (None, None))
        self.assertEqual(result["verdict"], "skip")
        self.assertIn("No NVIDIA GPU was found", " ".join(result["notes"]))
