"""The honoured flags do what they do in tf_cnn_benchmarks."""

import json
import math
import struct

from program import TINY, ProgramTest

STEPS = 8
# An epoch of CIFAR-10 is two steps at this batch size.
BATCH_SIZE = 25000
LINEAR = {
    "format": 1,
    "name": "resnet_like",
    "data_name": "cifar10",
    "input": 1,
    "classes": 2,
    "layers": [{"name": "fc", "type": "dense", "units": 2, "bias": False}],
}


def read_dump(path):
    content = path.read_bytes()
    (size,) = struct.unpack_from("<Q", content)
    header = json.loads(content[8 : 8 + size])
    del header["__metadata__"]
    data = memoryview(content)[8 + size :]
    return {
        name: data[slice(*x["data_offsets"])].cast("i" if x["dtype"] == "I32" else "f").tolist()
        for name, x in header.items()
    }


# Each takes the step's number, its rate, a gradient and that weight's state, and gives the change.
def sgd(_step, rate, gradient, _state):
    return -rate * gradient


def nesterov(_step, rate, gradient, state):
    state["velocity"] = 0.7 * state.get("velocity", 0) + gradient
    return -rate * (gradient + 0.7 * state["velocity"])


def rmsprop(_step, rate, gradient, state):
    state["square"] = 0.6 * state.get("square", 1) + 0.4 * gradient**2
    state["move"] = 0.5 * state.get("move", 0) + rate * gradient / (state["square"] + 0.1) ** 0.5
    return -state["move"]


def adam(step, rate, gradient, state):
    state["mean"] = 0.6 * state.get("mean", 0) + 0.4 * gradient
    state["square"] = 0.8 * state.get("square", 0) + 0.2 * gradient**2
    rate *= (1 - 0.8 ** (step + 1)) ** 0.5 / (1 - 0.6 ** (step + 1))
    return -rate * state["mean"] / (state["square"] ** 0.5 + 0.05)


def losses_by_formula(dump, rates, change, clip):
    """The total losses of LINEAR at a weight decay of 0.1."""
    weights, states, losses = dump["fc.weight"], [{}, {}], []
    inputs = [x if label else -x for x, label in zip(dump["input"], dump["labels"], strict=True)]
    for step, rate in enumerate(rates):
        odds = [math.exp(x * (weights[0] - weights[1])) for x in inputs]
        decay = 0.05 * (weights[0] ** 2 + weights[1] ** 2)
        losses.append(sum(map(math.log1p, odds)) / len(odds) + decay)
        slope = sum(x * o / (1 + o) for x, o in zip(inputs, odds, strict=True)) / len(odds)
        for i, gradient in enumerate((slope, -slope)):
            gradient = max(-clip, min(clip, gradient + 0.1 * weights[i]))
            weights[i] += change(step, rate, gradient, states[i])
    return losses


class Updates(ProgramTest):
    def assert_follows(self, settings, rates, change=sgd, clip=math.inf, model=LINEAR):
        """Every step's loss is the formula's, and the record holds the settings."""
        (self.folder / "model.json").write_text(json.dumps(model))
        for device in "cpu", "reference":
            with self.subTest(device):
                record = self.json(
                    "--model=model.json",
                    f"--device={device}",
                    f"--batch_size={BATCH_SIZE}",
                    f"--num_batches={STEPS}",
                    "--num_warmup_batches=0",
                    "--weight_decay=0.1",
                    "--dump_step=step",
                    *(f"--{name}={value}" for name, value in settings.items()),
                )
                wanted = losses_by_formula(read_dump(self.folder / "step"), rates, change, clip)
                self.assertGreater(wanted[0] - min(wanted), 1e-3)
                for loss, formula in zip(record["loss"], wanted, strict=True):
                    self.assertAlmostEqual(loss, formula, delta=5e-6)
                self.assertEqual({name: record["config"][name] for name in settings}, settings)

    def assert_optimizer(self, change, clip=math.inf, **settings):
        self.assert_follows({"init_learning_rate": 0.2, **settings}, [0.2] * STEPS, change, clip)

    def test_sgd(self):
        self.assert_optimizer(sgd, optimizer="sgd")

    def test_momentum(self):
        self.assert_optimizer(nesterov, optimizer="momentum", momentum=0.7)

    def test_rmsprop(self):
        settings = {"rmsprop_decay": 0.6, "rmsprop_momentum": 0.5, "rmsprop_epsilon": 0.1}
        self.assert_optimizer(rmsprop, optimizer="rmsprop", **settings)

    def test_adam(self):
        settings = {"adam_beta1": 0.6, "adam_beta2": 0.8, "adam_epsilon": 0.05}
        self.assert_optimizer(adam, optimizer="adam", **settings)

    def test_clipping_follows_weight_decay(self):
        self.assert_optimizer(sgd, clip=0.03, gradient_clip=0.03)

    def test_staircase_with_a_floor(self):
        settings = {
            "init_learning_rate": 0.4,
            "num_epochs_per_decay": 1,
            "learning_rate_decay_factor": 0.5,
            "minimum_learning_rate": 0.15,
        }
        self.assert_follows(settings, [0.4, 0.4, 0.2, 0.2, 0.15, 0.15, 0.15, 0.15])

    def test_pieces_after_a_warm_up(self):
        settings = {
            "piecewise_learning_rate_schedule": "0.4;2;0.1;3;0.3",
            "num_learning_rate_warmup_epochs": 1,
        }
        self.assert_follows(settings, [0, 0.2, 0.4, 0.4, 0.1, 0.1, 0.3, 0.3])

    def test_resnet_base_lr_scales_the_whole_schedule(self):
        schedule = {"rates": [1, 0.1], "boundary_epochs": [2], "reference_batch_size": 12500}
        model = LINEAR | {"learning_rate": schedule}
        self.assert_follows({"resnet_base_lr": 0.25}, [0.5] * 4 + [0.05] * 4, model=model)

    def test_combinations_that_make_no_sense_are_refused(self):
        pieces = "--piecewise_learning_rate_schedule="
        for words, phrase in (
            ([pieces + "0.1", "--init_learning_rate=0"], "goes with none of"),
            ([pieces + "0.1;3"], "end with a rate"),
            ([pieces + "0.1;x;0.2"], "'x' where it needs an epoch"),
            ([pieces + "nan"], "'nan' where it needs a rate"),
            ([pieces + "1;5;1;4;1"], "must rise"),
            (["--init_learning_rate=1", "--num_epochs_per_decay=2"], "needs all of"),
            (["--num_epochs_per_decay=2", "--learning_rate_decay_factor=.5"], "needs all of"),
            (["--init_learning_rate=1", "--minimum_learning_rate=.1"], "needs all of"),
            (["--gradient_clip=0"], "erase every gradient"),
            (["--adam_beta2=1"], "--adam_beta2 must be below 1"),
            (["--num_batches=5", "--num_epochs=1"], "give one of them"),
            (["--num_epochs=1000"], "limit of 10,000,000 steps"),
        ):
            with self.subTest(words):
                self.assert_refused(["--device=cpu", *words], phrase)


class Printing(ProgramTest):
    def run_tiny(self, *flags):
        """The lines of output, split at tabs, and the record."""
        settings = "--device=cpu", "--batch_size=4", "--display_every=1", "--json=run.json"
        text = self.cnnbench(f"--model={TINY}", *settings, *flags).stdout
        record = json.loads((self.folder / "run.json").read_text())
        return [line.split("\t") for line in text.splitlines() if "\t" in line], record

    def test_epochs_are_rounded_up_to_whole_steps(self):
        flags = "--data_name=cifar10", "--device=cpu", "--batch_size=32", "--num_epochs=0.002"
        self.assertEqual(len(self.json(*flags)["loss"]), 4)

    def test_base_loss_leaves_out_weight_decay(self):
        one_step = "--num_batches=1", "--num_warmup_batches=0"
        (heading, base), _ = self.run_tiny(
            *one_step, "--weight_decay=1", "--loss_type_to_report=base_loss"
        )
        self.assertEqual(heading, ["Step", "Img/sec", "base_loss"])
        self.assertEqual(base[2], self.run_tiny(*one_step, "--weight_decay=0")[0][1][2])
        self.assertNotEqual(base[2], self.run_tiny(*one_step, "--weight_decay=1")[0][1][2])

    def test_training_accuracy_rises_as_the_batch_is_learnt(self):
        flags = "--print_training_accuracy", "--num_warmup_batches=0", "--optimizer=adam"
        lines, _ = self.run_tiny(*flags, "--init_learning_rate=0.02")
        self.assertEqual(lines[0][3:], ["top_1_accuracy", "top_5_accuracy"])
        self.assertLess(float(lines[1][3]), 1)
        self.assertEqual(lines[-1][3:], ["1.000", "1.000"])

    def test_a_moving_average_weighs_recent_steps_most(self):
        for weight in 0, 0.3, 1:
            lines, record = self.run_tiny("--num_batches=6", f"--display_perf_ewma={weight}")
            weights = [(1 - weight) ** age for age in range(5, -1, -1)]
            seconds = sum(w * s for w, s in zip(weights, record["step_seconds"], strict=True))
            printed = float(lines[-1][1].split()[1])
            self.assertAlmostEqual(printed, 4 * sum(weights) / seconds, delta=0.051)

    def test_the_total_is_the_last_line_but_one(self):
        text = self.cnnbench(f"--model={TINY}", "--device=cpu", "--num_batches=2").stdout
        self.assertRegex(text, r"\n-{64}\ntotal images/sec: [\d.]+\n-{64}\n\Z")

    def test_the_trace_has_each_layer_forward_and_backward(self):
        _, record = self.run_tiny("--num_batches=2", "--layers", "--trace_file=new/trace.json")
        events = json.loads((self.folder / "new" / "trace.json").read_text())["traceEvents"]
        slices = [event for event in events if event["ph"] == "X"]
        layers = {row["name"] for row in record["layers"]}
        self.assertEqual({event["name"] for event in slices}, layers)
        convolution = [event["cat"] for event in slices if event["args"]["type"] == "conv"]
        self.assertEqual((convolution[0], convolution[-1]), ("forward", "backward"))
        self.assertEqual(slices[-1]["cat"], "update")
        for before, after in zip(slices, slices[1:], strict=False):
            self.assertAlmostEqual(before["ts"] + before["dur"], after["ts"])

    def test_a_trace_that_cannot_be_written_is_refused_before_the_run(self):
        (self.folder / "file").touch()
        self.assert_refused(["--device=cpu", "--trace_file=file/trace.json"], "cannot write")
        self.assert_refused(["--trace_file=a.json", "--json=a.json"], "both name")
