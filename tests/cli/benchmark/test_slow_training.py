import json
import math
import subprocess
import sys

from program import PROGRAM, TINY, TOP, ProgramTest

ONE_STEP = ["--num_batches=1", "--num_warmup_batches=0", "--init_learning_rate=0.1"]
EVERY_TYPE = [
    {"type": "conv", "filters": 6, "kernel": [3, 2], "stride": [2, 1], "padding": [2, 0, 0, 1]},
    {"type": "batch_norm"},
    {"type": "relu"},
    {"type": "conv", "filters": 6, "kernel": 3, "groups": 3, "bias": False},
    {"type": "add", "inputs": ["3", "2", "3", "1", "1", "1", "1"]},
    {"type": "relu6"},
    {"type": "max_pool", "kernel": 3, "stride": 2, "padding": "same"},
    {"type": "lrn", "radius": 2, "bias": 2, "alpha": 0.1, "beta": 0.75},
    {"type": "avg_pool", "kernel": 2, "padding": "same"},
    {"type": "concat", "inputs": ["8", "6"]},
    {"type": "pad_channels", "before": 1, "after": 2},
    {"type": "conv", "filters": 30, "kernel": 2, "groups": 15},
    {"type": "batch_norm", "scale": False, "epsilon": 0.001},
    {"type": "dropout", "rate": 0.3},
    {"type": "sigmoid"},
    {"type": "dense", "units": 9},
    {"type": "global_avg_pool", "inputs": ["14"]},
    {"type": "concat", "inputs": ["15", "16"]},
    {"type": "conv", "filters": 6, "kernel": [2, 3], "dilation": [3, 2], "inputs": ["5"]},
    {"type": "layer_norm"},
    {"type": "scale", "initial": 3},
    *({"type": name} for name in ("hardswish", "gelu", "leaky_relu", "silu", "gelu_tanh", "tanh")),
    {"type": "global_avg_pool"},
    {"type": "hardsigmoid", "alpha": 0.9},
    {"type": "mul", "inputs": ["28", "26"]},
    {"type": "mul", "inputs": ["29", "18"]},
    {"type": "bias", "initial": 0.5, "trained": False},
    {"type": "drop_path", "rate": 0.4},
    {"type": "channel_shuffle", "groups": 3},
    {"type": "slice_channels", "first": 1, "count": 4},
    {"type": "pad", "padding": [1, -2, -1, 0]},
    {"type": "dense", "units": 4},
    {"type": "concat", "inputs": ["17", "36"]},
    {"type": "dense", "units": 5},
]


class AgainstPyTorch(ProgramTest):
    def peer(self, *arguments):
        command = [sys.executable, TOP / "scripts" / "peer_torch.py", *arguments]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def assert_repeated(self, *flags):
        self.cnnbench("--device=reference", *ONE_STEP, *flags, "--dump_step=dump")
        self.assertIn("PASS: 0 of", self.peer("repeat", "dump", "--tolerance=1e-5"))

    def test_every_layer_type_and_optimiser(self):
        layers = [{"name": str(i), **layer} for i, layer in enumerate(EVERY_TYPE)]
        model = {"format": 1, "name": "all", "input": [13, 10, 3], "classes": 5, "layers": layers}
        (self.folder / "all.json").write_text(json.dumps(model))
        for optimizer in ("sgd", "momentum", "rmsprop", "adam"):
            with self.subTest(optimizer):
                flags = [f"--optimizer={optimizer}", "--weight_decay=0.01"]
                self.assert_repeated("--model=all.json", "--batch_size=3", *flags)

    def test_mlp(self):
        self.assert_repeated("--model=mlp", "--batch_size=3")

    def test_resnet50(self):
        self.assert_repeated("--model=resnet50", "--batch_size=1")

    def test_inference_is_timed_beside_pytorch(self):
        job = [f"--model={TINY}", "--batch_size=2", "--device=cpu", f"--cnnbench={PROGRAM}"]
        brief = ["--rounds=1", "--seconds=0.1", "--variants=eager", "--json=-", "--forward_only"]
        result = json.loads(self.peer("time", *job, *brief))
        self.assertTrue(result["cnnbench"]["config"]["forward_only"])
        self.assertEqual(result["best"], "eager")

    def test_inference_is_timed_beside_both_runtimes(self):
        script = [sys.executable, TOP / "scripts" / "peer_inference.py", f"--cnnbench={PROGRAM}"]
        job = ["--model=mobilenet_v2", "--zoo_model=mobilenet", "--batch_size=1"]
        brief = ["--rounds=1", "--seconds=0.1", "--json=-"]
        done = subprocess.run([*script, *job, *brief], capture_output=True, text=True, check=True)
        result = json.loads(done.stdout)
        threads = result["cnnbench"]["config"]["num_intra_threads"]
        self.assertEqual(
            {row["name"]: row["threads"] for row in result["runtimes"]},
            {"openvino": threads, "onnxruntime": threads},
        )
        self.assertEqual(result["zoo"][0]["config"]["model"], "mobilenet")

    def test_both_sides_are_timed(self):
        job = [f"--model={TINY}", "--batch_size=2", "--device=cpu", f"--cnnbench={PROGRAM}"]
        brief = ["--rounds=1", "--seconds=0.1", "--variants=eager", "--json=-"]
        self.assertIsNotNone(json.loads(self.peer("time", *job, *brief))["best"])


class WholeModels(ProgramTest):
    def test_check_passes_at_batch_8(self):
        for model in ("resnet50", "vgg16", "mlp"):
            self.cnnbench("check", "--device=cpu", f"--model={model}", "--batch_size=8")

    def test_vgg_does_not_blow_up_at_its_default_rate(self):
        model = json.loads(self.cnnbench("models", "--export=vgg16").stdout)
        (self.folder / "small.json").write_text(json.dumps(model | {"input": [64, 64, 3]}))
        flags = ["--device=cpu", "--batch_size=8", "--num_warmup_batches=0", "--num_batches=14"]
        losses = self.json("--model=small.json", *flags)["loss"]
        self.assertLess(max(losses), 2 * math.log(model["classes"]))
        self.assertLess(min(losses), losses[0] - 1)
