import os
import struct

from images import png, safetensors_in
from onnx_files import node, onnx_model, tensor
from program import ProgramTest, not_under_wine

WEIGHTS = [(i * 7 % 11 - 5) / 8 for i in range(24)]
HEAD = [node("Flatten", "z", "flat"), node("Gemm", "flat fc.weight", "y", transB=1)]
FC = tensor("fc.weight", [2, 12], WEIGHTS)
RELU = [node("Relu", "x", "z"), *HEAD]
ONE_STEP = ["--model=m.onnx", "--device=cpu", "--num_batches=1", "--num_warmup_batches=0"]


class OnnxTest(ProgramTest):
    def write(self, *parts, **keys):
        (self.folder / "m.onnx").write_bytes(onnx_model(*parts, **keys))

    def assert_bad(self, *phrases):
        self.assert_refused(ONE_STEP, "'m.onnx'", *phrases)

    def dump(self, *flags):
        self.cnnbench(*ONE_STEP, "--dump_step=dump", *flags)
        return safetensors_in(self.folder / "dump")

    def layers(self, *flags):
        return self.json("models", "--export=m.onnx", *flags)["layers"]


class Reading(OnnxTest):
    def test_any_batch_gets_the_files_logits_with_its_order_of_flattening(self):
        self.write(RELU, [FC], sizes=(1, 3, 2, 2))
        dump = self.dump("--batch_size=3")
        for place, logit in enumerate(dump["logits"]):
            image = dump["input"][12 * (place // 2) :]
            planes = [max(image[3 * pixel + c], 0) for c in range(3) for pixel in range(4)]
            row = WEIGHTS[12 * (place % 2) :]
            self.assertAlmostEqual(logit, sum(x * w for x, w in zip(planes, row, strict=False)), 5)
        self.assertEqual(len(dump["logits"]), 6)
        self.assertIn("grad.fc.weight", dump)

    def test_every_command_that_takes_a_model_takes_it(self):
        self.write(RELU, [FC])
        self.assertEqual(self.json("check", *ONE_STEP[:2])["verdict"], "pass")
        self.assertEqual(self.json("plan", *ONE_STEP[:2])["config"]["model"], "m")
        self.cnnbench("sweep", *ONE_STEP, "--repeat=1", "--out=swept")
        (self.folder / "m.json").write_text(self.cnnbench("models", "--export=m.onnx").stdout)
        self.cnnbench(*ONE_STEP, "--model=m.json")

    def test_an_activation_is_known_however_it_is_spelled(self):
        numbers = {"half": 0.5, "one": 1.0, "root": 2**0.5, "three": 3.0, "six": 6.0, "zero": 0.0}
        constants = [tensor(name, [], [value]) for name, value in numbers.items()]
        for expected, spelling in (
            ("silu", "Sigmoid x, Mul 0 x"),
            ("gelu", "Div x root, Erf 0, Add 1 one, Mul x 2, Mul 3 half"),
            ("hardswish", "Add x three, Clip 0 zero six, Div 1 six, Mul x 2"),
            ("relu6", "Max zero x, Min 0 six"),
            ("leaky_relu", "Mul x half, Max x 0"),
            ("tanh mul", "Tanh x, Mul x 0"),
        ):
            steps = [step.split(" ", 1) for step in spelling.split(", ")]
            nodes = [node(*step, str(i)) for i, step in enumerate(steps)]
            self.write(
                [*nodes, node("Identity", str(len(nodes) - 1), "z"), *HEAD], [FC, *constants]
            )
            self.assertEqual(" ".join(x["type"] for x in self.layers()[:-1]), expected)

    def test_open_image_sizes_need_the_flag(self):
        pooled = [node("GlobalAveragePool", "x", "z"), *HEAD]
        self.write(pooled, [FC], sizes=("batch", 12, "height", "width"))
        self.assert_bad("give --image_size")
        self.assertEqual(len(self.dump("--image_size=5", "--batch_size=1")["input"]), 300)

    def test_folded_batch_norms_are_told_with_the_export_that_keeps_them(self):
        for name, is_folded in ("onnx::Conv_7", True), ("conv.weight", False):
            weights = tensor(name, [3, 3, 1, 1], WEIGHTS[:9])
            self.write([node("Conv", f"x {name}", "z"), *HEAD], [FC, weights])
            run = self.cnnbench(*ONE_STEP, "--json=record.json")
            for said in run.stdout, (self.folder / "record.json").read_text():
                self.assertIn("TrainingMode.TRAINING", said)
                self.assertIn("exporter folded this" if is_folded else "no norm layer", said)

    def test_eval_takes_the_files_weights_and_names_its_normalisation(self):
        for name in "a", "b":
            (self.folder / "val" / name).mkdir(parents=True)
            (self.folder / "val" / name / "1.png").write_bytes(png(4, 4, bytes([255, 0, 51] * 16)))
        torchvision = (1 - 0.485) / 0.229, -0.456 / 0.224, (0.2 - 0.406) / 0.225
        for producer, flag, name, pixel in (
            ("pytorch", "auto", "torchvision", torchvision),
            ("tf2onnx", "auto", "symmetric", (1, -1, -0.6)),
            ("tf2onnx", "torchvision", "torchvision", torchvision),
            ("pytorch", "bytes", "bytes", (255, 0, 51)),
        ):
            self.write(RELU, [FC], producer=producer)
            flags = ["--eval", "--data_dir=.", "--batch_size=2", f"--normalization={flag}"]
            said = self.cnnbench(*ONE_STEP, *flags, "--dump_step=dump").stdout
            self.assertIn(f"(--normalization={name})", said)
            self.assertIn("Accuracy @ 1 = 0.5000", said)
            for got, wanted in zip(
                safetensors_in(self.folder / "dump")["input"], pixel, strict=False
            ):
                self.assertAlmostEqual(got, wanted, 4)


class Refusals(OnnxTest):
    def test_all_unsupported_nodes_are_listed_at_once(self):
        nodes = [node("Elu", "x", "a"), node("Erf", "x", "b"), node("Elu", "b", "c")]
        nodes += [node("Resize\x1b", "c", "d"), node("Pad", "x", "e", mode="wrap")]
        self.write([*nodes, node("Sum", "a d e", "z"), *HEAD], [FC])
        listed = "Elu is not supported: 'n_a', 'n_c'", "Resize\\x1b is not supported: 'n_d'"
        self.assert_bad(*listed, "Pad 'n_e': its mode 'wrap'", "Erf 'n_b': it is not part of")

    def test_what_would_compute_something_else_is_refused(self):
        shape = tensor("shape", [2], [-1, 6])
        for nodes, cause in (
            ([node("Erf", "x", "z"), *HEAD], "not part of a known activation"),
            ([node("Sub", "x x", "a"), node("Reciprocal", "a", "z"), *HEAD], "not part of a"),
            ([node("Reshape", "x shape", "z"), *HEAD], "mixes the images"),
            ([node("Transpose", "x", "z", perm=[1, 0, 2, 3]), *HEAD], "moves the batch"),
            ([node("Concat", "x x", "z", axis=2), *HEAD], "not that of the channels"),
            ([node("ReduceMean", "x", "z", axes=[1]), *HEAD], "the height and the width"),
            ([node("Softmax", "x", "z", axis=1), *HEAD], "over the classes"),
            ([node("Relu", "x", "y")], "no parameters"),
            ([node("Relu", "later", "z"), *HEAD], "it reads 'later'"),
        ):
            self.write(nodes, [FC, shape])
            self.assert_bad(cause)

    def test_a_damaged_file_is_refused_with_the_cause(self):
        whole = onnx_model(RELU, [FC])
        for content, cause in (
            (b"", "no whole ONNX model"),
            (whole[:-40], "cut short"),
            (b"PK\x03\x04" + bytes(60), "no ONNX model"),
            (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
            (onnx_model(RELU, [tensor("fc.weight", [2, 13], WEIGHTS)]), "shape needs 104"),
            (onnx_model(RELU, [tensor("fc.weight", [2, 12], [float("nan")] * 24)]), "not finite"),
        ):
            (self.folder / "m.onnx").write_bytes(content)
            self.assert_bad(cause)

    def test_limits_are_kept_before_anything_is_allocated(self):
        self.write(RELU, [tensor("fc.weight", [10**6, 10**6], WEIGHTS)])
        self.assert_bad("far more than the file holds")
        nodes = [node("ConstantOfShape", "shape", "fc.weight"), *RELU]
        self.write(nodes, [tensor("shape", [2], [10**8, 12])])
        self.assert_bad("far more than the file holds")
        self.write([node("Relu", "x", "z")] * 100_001)
        self.assert_bad("limit of 100,000 nodes")
        with open(self.folder / "m.onnx", "wb") as file:
            file.truncate(2**31 + 1)
        self.assert_bad("2 GiB")


class ExternalData(OnnxTest):
    def setUp(self):
        super().setUp()
        (self.folder / "model" / "weights").mkdir(parents=True)
        for place in "outside", "model/weights/fc":
            (self.folder / place).write_bytes(bytes(8) + struct.pack("<24f", *WEIGHTS))
        self.folder /= "model"

    def point_to(self, location, offset=8):
        self.write(RELU, [tensor("fc.weight", [2, 12], location=location, offset=offset)])

    def test_it_reads_like_data_inside_the_file(self):
        self.write(RELU, [FC])
        inside = self.dump()["logits"]
        self.point_to("./weights/fc")
        self.assertEqual(self.dump("--model=../model/m.onnx")["logits"], inside)
        self.assert_refused([*ONE_STEP, "--json=weights/fc"], "would replace")

    def test_it_never_comes_from_outside_the_folder(self):
        outside = str(self.folder.parent / "outside")
        for location in "../outside", "weights/../../outside", outside, "..\\outside", "Z:outside":
            self.point_to(location)
            self.assert_bad("must be inside the model's folder")

    @not_under_wine("links and pipes")
    def test_links_and_pipes_are_not_opened(self):
        (self.folder / "link").symlink_to("../outside")
        (self.folder / "up").symlink_to("..")
        os.mkfifo(self.folder / "pipe")
        for location, cause in ("link", "a link"), ("up/outside", "a link"), ("pipe", "no plain"):
            self.point_to(location)
            self.assert_bad(cause)

    def test_missing_and_short_data_are_named(self):
        self.point_to("m.onnx.data")
        self.assert_bad("'m.onnx.data' is missing")
        for offset in 9, 2**64 - 1:
            self.point_to("weights/fc", offset)
            self.assert_bad("'fc.weight'", "cut short")
