"""Models that are no plain classifiers, and the idioms of public ONNX files."""

import json
import math

from images import png, safetensors_in
from onnx_files import node, onnx_model, tensor
from program import ProgramTest

RUN = ["--device=cpu", "--batch_size=2", "--num_batches=1", "--num_warmup_batches=0"]
UPSCALER = {
    "format": 2,
    "name": "up",
    "input": [4, 6, 3],
    "outputs": ["big", "mean"],
    "layers": [
        {"name": "c", "type": "conv", "filters": 8, "kernel": 3},
        {"name": "p", "type": "prelu"},
        {"name": "mean", "type": "global_avg_pool"},
        {"name": "big", "type": "depth_to_space", "block": 2, "inputs": ["p"]},
    ],
}


def weights(name, *sizes):
    return tensor(name, sizes, [(i * 7 % 11 - 5) / 8 for i in range(math.prod(sizes))])


class OutputTest(ProgramTest):
    def write(self, model=UPSCALER, **changes):
        (self.folder / "m.json").write_text(json.dumps(model | changes))

    def write_onnx(self, nodes, tensors, sizes=("n", 3, 4, 4), **keys):
        (self.folder / "m.onnx").write_bytes(onnx_model(nodes, tensors, sizes, **keys))

    def dump(self, *flags):
        self.said = self.cnnbench(*RUN, "--dump_step=dump", *flags).stdout
        return safetensors_in(self.folder / "dump")


class SquaredError(OutputTest):
    def test_the_loss_is_the_sum_of_each_outputs_mean_squared_error(self):
        self.write()
        dump = self.dump("--model=m.json", "--print_training_accuracy", "--json=r.json")
        expected = 0
        for name, count in ("big", 2 * 8 * 12 * 2), ("mean", 2 * 8):
            pairs = list(zip(dump[f"output.{name}"], dump[f"target.{name}"], strict=True))
            self.assertEqual(len(pairs), count)
            expected += sum((y - target) ** 2 for y, target in pairs) / count
        self.assertAlmostEqual(dump["loss"][0], expected, 5)
        self.assertFalse({"logits", "labels"} & set(dump))
        self.assertIn("Loss:        squared error against seeded targets", self.said)
        self.assertEqual(
            json.loads((self.folder / "r.json").read_text())["config"]["loss"], "squared_error"
        )
        other = self.dump("--model=m.json", "--tf_random_seed=2")
        self.assertNotEqual(other["target.big"], dump["target.big"])

    def test_it_has_no_accuracy(self):
        self.write()
        for flag in "--forward_only", "--print_training_accuracy":
            self.assertNotIn("top_1", self.cnnbench(*RUN, "--model=m.json", flag).stdout)
        self.cnnbench(*RUN, "--model=m.json", "--train_dir=t")
        for flag in "--eval", "--eval_during_training_every_n_steps=1":
            self.assert_refused([*RUN, "--model=m.json", "--train_dir=t", flag], "no classifier")

    def test_a_resumed_training_has_the_losses_of_an_unbroken_one(self):
        self.write()
        whole = self.json(*RUN, "--model=m.json", "--num_batches=3")["loss"]
        self.cnnbench(*RUN, "--model=m.json", "--train_dir=t")
        rest = self.json(*RUN, "--model=m.json", "--train_dir=t", "--num_batches=2")["loss"]
        self.assertEqual(rest, whole[1:])

    def test_any_folder_of_images_feeds_it(self):
        self.write()
        for place in "flat/1.png", "sorted/train/a/1.png":
            (self.folder / place).parent.mkdir(parents=True)
            (self.folder / place).write_bytes(png(8, 8, bytes([255, 0, 51] * 64)))
            dump = self.dump("--model=m.json", f"--data_dir={place.split('/')[0]}")
            for got, wanted in zip(dump["input"], [1, -1, -0.6] * 48, strict=True):
                self.assertAlmostEqual(got, wanted, 4)
        self.assert_refused([*RUN, "--data_dir=flat"], "holds no data set")

    def test_a_file_reads_back_and_its_outputs_are_part_of_the_work(self):
        self.write()
        exported = self.json("models", "--export=m.json")
        self.assertEqual(exported["outputs"], ["big", "mean"])
        self.write(exported)
        self.assertEqual(self.json("models", "--export=m.json"), exported)
        self.cnnbench(*RUN, "--model=m.json", "--json=two.json")
        self.write(outputs=["big", "mean", "p"])
        self.cnnbench(*RUN, "--model=m.json", "--json=three.json")
        self.assert_refused(["compare", "two.json", "three.json"], "graph")

    def test_bad_outputs_and_layers_are_refused(self):
        def ending_in(kind, **keys):
            last = {"name": "z", "type": kind, **keys}
            return {"layers": [UPSCALER["layers"][0], last], "outputs": ["z"]}

        for changes, cause in (
            ({"outputs": ["big"]}, "'mean': nothing reads"),
            ({"outputs": ["big", "mean", "big"]}, "named twice"),
            ({"outputs": ["big", "mean", "input"]}, "is the input"),
            ({"outputs": ["bog", "mean"]}, "Did you mean 'big'"),
            ({"outputs": []}, "a list of 1 to"),
            ({"classes": 8}, "either 'classes' or 'outputs'"),
            (ending_in("resize"), "either 'size' or 'scale'"),
            (ending_in("resize", scale=0.1), "leaves nothing"),
            (ending_in("resize", size=3, mode="cubic"), "one of nearest, bilinear"),
            (ending_in("depth_to_space", block=3), "must divide its 8 channels"),
            (ending_in("space_to_depth", block=3), "must divide its input"),
            (ending_in("group_norm", groups=3), "must divide its 8 channels"),
            (ending_in("pad", padding=4, mode="reflect"), "smaller than its input"),
            (ending_in("pad", padding=-1, mode="edge"), "only padding with zeros"),
            (
                ending_in("conv_transpose", filters=2, kernel=2, output_padding=1),
                "smaller than its",
            ),
        ):
            self.write(**changes)
            self.assert_refused([*RUN, "--model=m.json"], cause)


class Sizes(OutputTest):
    def test_height_and_width_may_differ(self):
        self.write()
        for name, size in ("a", "8x10"), ("b", "10X8"):
            log = self.cnnbench(
                *RUN, "--model=m.json", f"--image_size={size}", f"--json={name}.json"
            )
            (self.folder / f"{name}.log").write_text(log.stdout)
        record = json.loads((self.folder / "a.json").read_text())
        self.assertEqual(record["config"]["image_size"], [8, 10])
        self.assertEqual(record["model"]["input"], [8, 10, 3])
        for kind in "json", "log":
            self.assert_refused(["compare", f"a.{kind}", f"b.{kind}"], "8x10 against 10x8")
        for size in "8x", "x8", "8x0", "8x8x8", "big", "8x99999":
            self.assert_refused([*RUN, "--model=m.json", f"--image_size={size}"], "--image_size")

    def test_a_rescaled_file_gives_the_values_of_one_made_at_that_size(self):
        stem = node("Conv", "x w", "z")
        for nodes in (
            [node("GlobalMaxPool", "z", "g"), node("Add", "z g", "y")],
            [node("ReduceMean", "z", "y", axes=[3])],
        ):
            self.write_onnx([stem, *nodes], [weights("w", 4, 3, 1, 1)], ("n", 3, 6, 8))
            wanted = self.dump("--model=m.onnx")["output.y"]
            self.write_onnx([stem, *nodes], [weights("w", 4, 3, 1, 1)])
            self.assertEqual(self.dump("--model=m.onnx", "--image_size=6x8")["output.y"], wanted)

    def test_a_file_whose_layers_hold_for_one_size_is_not_rescaled(self):
        tensors = [weights("w", 4, 3, 2, 2), tensor("g", [36], [1.0] * 36)]
        flat = [node("Flatten", "z", "f"), node("BatchNormalization", "f g g g g", "y")]
        for nodes, cause in (
            ([node("Conv", "x w", "y", auto_pad="SAME_LOWER", strides=[2, 2])], "SAME_LOWER"),
            ([node("Conv", "x w", "z"), *flat], "flattens"),
        ):
            self.write_onnx(nodes, tensors)
            self.cnnbench(*RUN, "--model=m.onnx", "--image_size=4")
            self.assert_refused([*RUN, "--model=m.onnx", "--image_size=7"], cause)

    def test_a_sweep_takes_a_list_and_resumes(self):
        self.write()
        flags = [
            "sweep",
            *RUN,
            "--model=m.json",
            "--image_size=0,4x6,8,8x10",
            "--repeat=1",
            "--out=s",
        ]
        self.assertEqual(len(self.json(*flags)["configurations"]), 3)
        self.assertIn("Keeping 3 finished runs", self.cnnbench(*flags).stdout)

    def test_an_open_file_and_a_signal_take_their_sizes(self):
        self.write_onnx([node("Conv", "x w", "y")], [weights("w", 2, 3, 1, 1)], ("n", 3, "h", "w"))
        self.assertEqual(
            self.json("models", "--export=m.onnx", "--image_size=5x7")["input"], [5, 7, 3]
        )
        for length in 9, "length":
            self.write_onnx([node("Conv", "x w", "y")], [weights("w", 2, 3, 3)], ("n", 3, length))
            signal = self.json("models", "--export=m.onnx", "--image_size=20")
            self.assertEqual(signal["input"], [1, 20, 3])
            self.assert_refused([*RUN, "--model=m.onnx", "--image_size=2x20"], "one spatial axis")


BODY = [node("Conv", "x w", "a"), node("Relu", "a", "r"), node("GlobalAveragePool", "r", "g")]
BODY += [node("Flatten", "g", "f")]
HEADS = [node("Gemm", "f main", "y"), node("Tanh", "f", "t"), node("Gemm", "t side", "aux")]
TENSORS = [weights("w", 4, 3, 1, 1), weights("main", 4, 5), weights("side", 4, 5)]


class Heads(OutputTest):
    def test_each_head_gets_the_softmax_loss(self):
        self.write_onnx(BODY + HEADS, TENSORS, outputs="y aux")
        dump = self.dump("--model=m.onnx")
        expected = 0
        for key in "logits", "output.aux":
            for image, label in enumerate(dump["labels"]):
                scores = dump[key][5 * image : 5 * image + 5]
                expected += (math.log(sum(map(math.exp, scores))) - scores[label]) / 2
        self.assertAlmostEqual(dump["loss"][0], expected, 5)
        self.assertEqual(self.json(*RUN, "--model=m.onnx")["model"]["forward_macs"], 16 * 12 + 40)

    def test_a_checkpoint_of_the_first_output_alone_goes_on_as_it_was(self):
        # The auxiliary nodes come first, and so might take the names of the others.
        nodes = BODY + [*HEADS[1:], HEADS[0]]
        for outputs in "y aux", "y r":
            self.write_onnx(nodes, TENSORS)
            whole = self.json(*RUN, "--model=m.onnx", "--num_batches=2")["loss"]
            self.cnnbench(*RUN, "--model=m.onnx", f"--train_dir={outputs}")
            self.write_onnx(nodes, TENSORS, outputs=outputs)
            record = self.json(*RUN, "--model=m.onnx", f"--train_dir={outputs}")
            self.assertEqual((record["first_step"], record["loss"]), (1, whole[1:]))
            self.assertIn("first output alone", " ".join(record["notes"]))


class Tails(OutputTest):
    def write_detector(self, *tail, filters=1):
        nodes = [
            node("Conv", "x w", "a"),
            node("Conv", "a v", "near"),
            node("Conv", "near v", "far"),
        ]
        nodes += [node("Reshape", f"{name} rows", f"{name}_rows") for name in ("near", "far")]
        nodes += [node("Concat", "near_rows far_rows", "all", axis=2), node("Softmax", "all", "s")]
        tensors = [weights("w", 128, 3, 1, 1), weights("v", 128, 128, 1, 1)]
        tensors += [weights("bins", filters, 128, 1), tensor("rows", [3], [0, 128, -1])]
        self.write_onnx([*nodes, node("Conv", "s bins", "boxes"), *tail], tensors)

    def test_a_light_tail_is_cut_and_the_run_says_where(self):
        self.write_detector(node("NonMaxSuppression", "boxes s", "y"))
        for mode in "--noforward_only", "--forward_only":
            dump = self.dump("--model=m.onnx", mode)
            self.assertEqual(
                {x for x in dump if x.startswith("output.")}, {"output.near", "output.far"}
            )
            self.assertRegex(self.said, r"cut at 'near', 'far'.* 6 nodes .* at most 0.77%")

    def test_the_first_output_gives_the_accuracy_even_through_a_tail(self):
        heads = [node("Gemm", "f a", "main"), node("Gemm", "f a", "aux")]
        nodes = [node("Flatten", "x", "f"), *heads, node("Cos", "main", "y")]
        self.write_onnx(nodes, [weights("a", 48, 5)], outputs="y aux")
        self.assertIn("output.aux", self.dump("--model=m.onnx"))

    def test_a_tail_with_real_work_is_refused(self):
        self.write_detector(node("Sigmoid", "boxes", "y"), filters=2)
        self.assert_refused([*RUN, "--model=m.onnx"], "Concat 'n_all'", "1% or more")
        self.write_detector(node("LSTM", "boxes", "y"))
        self.assert_refused([*RUN, "--model=m.onnx"], "LSTM is not supported")

    def test_the_work_behind_a_grouped_convolution_or_a_matrix_on_the_left_counts(self):
        body = [node("Conv", "x w", "a"), node("Conv", "a v", "b", pads=[1] * 4)]
        body += [node("Cos", "b", "c")]
        tensors = [weights("w", 128, 3, 1, 1), weights("v", 128, 128, 3, 3)]
        tensors += [weights("each", 128, 1, 1, 1), weights("mix", 128, 128, 1, 1)]
        tensors += [weights("rows", 200, 4)]
        grouped = [node("Conv", "c each", "d", group=128), node("Conv", "d mix", "y")]
        for tail in grouped, [node("MatMul", "rows c", "y")]:
            self.write_onnx(body + tail, tensors)
            self.assert_refused([*RUN, "--model=m.onnx"], "1% or more")

    def test_a_second_output_that_cannot_run_is_not_left_out(self):
        self.write_onnx([*BODY, HEADS[0], node("Elu", "a", "e")], TENSORS, outputs="y e")
        self.assert_refused([*RUN, "--model=m.onnx"], "Elu is not supported")

    def test_all_reasons_come_at_once_in_a_few_lines(self):
        nodes = [node("Elu", "x", "e"), node("Transpose", "e", "0", perm=[1, 0, 2, 3])]
        nodes += [node("MatMul", f"{i} {i}", str(i + 1)) for i in range(100)]
        self.write_onnx([*nodes, node("Resize", "100", "y", mode="cubic")], [])
        said = self.attempt(*RUN, "--model=m.onnx").stderr
        self.assertRegex(said, r"(?s)Elu.*moves the batch.*and 99 more: attention.*'cubic'")
        self.assertEqual(len(said.splitlines()), 5)


class Idioms(OutputTest):
    """Each idiom must give the values of a plainer spelling."""

    def assert_alike(self, idiom, plain, tensors, sizes=("n", 3, 4, 4)):
        results = []
        for nodes in idiom, plain:
            self.write_onnx(nodes, tensors, sizes)
            results.append(self.dump("--model=m.onnx", "--forward_only")["logits"])
            self.assertEqual(self.json("check", *RUN[:2], "--model=m.onnx")["verdict"], "pass")
        self.assertGreater(len(set(results[1])), 3)
        for got, wanted in zip(*results, strict=True):
            self.assertAlmostEqual(got, wanted, 4)

    def test_gates_means_and_softmaxes(self):
        pool = [node("GlobalAveragePool", "z", "m"), node("Flatten", "m", "y")]
        expanded = [node("Shape", "r", "s"), node("Expand", "g s", "e")]
        means = [node("ReduceMean", "r", "h", axes=[3], keepdims=0)]
        means += [node("ReduceMean", "h", "y", axes=[2], keepdims=0)]
        same = [node("Identity", "f", "y")]
        for idiom, plain in (
            ([*expanded, node("Mul", "r e", "z"), *pool], [node("Mul", "f f", "y")]),
            ([node("Add", "r g", "z"), *pool], [node("Add", "f f", "y")]),
            ([node("Sub", "g r", "d"), node("Add", "d r", "z"), *pool], same),
            (means, same),
            ([node("Softmax", "g", "p", axis=1), node("Flatten", "p", "y")], same),
        ):
            self.assert_alike(BODY + idiom, BODY + plain, TENSORS)

    def test_a_maximum_of_many_values_and_a_spelt_out_space_to_depth(self):
        stem = node("Conv", "x w", "z")
        tensors = [weights("w", 4, 3, 1, 1), tensor("cut", [6], [-1, 4, 20, 2, 15, 2])]
        tensors += [tensor("deep", [4], [-1, 16, 20, 15])]
        end = [node("GlobalMaxPool", "d", "m"), node("Flatten", "m", "y")]
        spelt = [
            node("Reshape", "z cut", "a"),
            node("Transpose", "a", "b", perm=[0, 3, 5, 1, 2, 4]),
        ]
        spelt += [node("Reshape", "b deep", "d"), *end]
        plain = [node("SpaceToDepth", "z", "s", blocksize=2)]
        plain += [node("MaxPool", "s", "d", kernel_shape=[5, 5], strides=[5, 5]), *end]
        self.assert_alike([stem, *spelt], [stem, *plain], tensors, ("n", 3, 40, 30))

    def test_tiles_that_repeat_rows_and_columns(self):
        tensors = [weights("w", 4, 3, 1, 1), weights("m", 384, 5), tensor("s", [4], [1.0, 1, 2, 3])]
        lists = {"a": [3], "b": [4], "twice": [1, 1, 1, 2, 1], "thrice": [1, 1, 1, 1, 3]}
        lists |= {"tall": [-1, 4, 8, 4], "wide": [-1, 4, 8, 12]}
        tensors += [tensor(name, [len(values)], values) for name, values in lists.items()]
        stem, end = node("Conv", "x w", "z"), [node("Flatten", "u", "f"), node("Gemm", "f m", "y")]
        tiles = [node("Unsqueeze", "z a", "1"), node("Tile", "1 twice", "2")]
        tiles += [node("Reshape", "2 tall", "3"), node("Unsqueeze", "3 b", "4")]
        tiles += [node("Tile", "4 thrice", "5"), node("Reshape", "5 wide", "u")]
        self.assert_alike([stem, *tiles, *end], [stem, node("Resize", "z - s", "u"), *end], tensors)

    def test_constants_and_norms_after_a_flatten(self):
        def head(source, matrix="m"):
            return node("Gemm", f"{source} {matrix}", "y", transB=1)

        factors = [1 + i % 5 / 4 for i in range(64)]
        matrix = [(i * 7 % 11 - 5) / 8 for i in range(320)]
        tensors = [TENSORS[0], tensor("k", [64], factors), tensor("m", [5, 64], matrix)]
        tensors += [tensor("km", [5, 64], [x * factors[i % 64] for i, x in enumerate(matrix)])]
        tensors += [tensor(name, [64], [x] * 64) for name, x in (("zeros", 0.0), ("ones", 1.0))]
        start = [BODY[0], node("Flatten", "a", "f")]
        norm = node("BatchNormalization", "f k zeros zeros ones", "z", epsilon=1e-9)
        for middle in norm, node("Mul", "f k", "z"):
            self.assert_alike([*start, middle, head("z")], [*start, head("f", "km")], tensors)
        tensors += [tensor(name, [1], [x]) for name, x in (("1", 1), ("4", 4), ("rest", -1))]
        counted = [BODY[0], node("Shape", "a", "s"), node("Slice", "s 1 4", "sides")]
        counted += [node("ReduceProd", "sides", "all"), node("Concat", "rest all", "t", axis=0)]
        self.assert_alike(
            [*counted, node("Reshape", "a t", "f"), head("f")], [*start, head("f")], tensors
        )

    def test_gemms_factors_wide_padding_and_filled_weights(self):
        tensors = [*TENSORS, weights("b", 5), tensor("two", [], [2.0])]
        idiom = [node("Gemm", "f main b", "y", alpha=2.0, beta=2.0)]
        plain = [node("Gemm", "f main b", "z"), node("Mul", "z two", "y")]
        self.assert_alike(BODY + idiom, BODY + plain, tensors)
        tensors += [tensor("pads", [8], [0, 0, 1, 1, 0, 0, 1, 1]), weights("bias", 4)]
        end = [*BODY[1:], HEADS[0]]
        plain = [node("Pad", "x pads", "p"), node("Conv", "p w bias", "a")]
        self.assert_alike([node("Conv", "x w bias", "a", pads=[1] * 4), *end], plain + end, tensors)
        nodes = [node("ConstantOfShape", "shape", "w"), node("Gemm", "x w", "y", transB=1)]
        self.write_onnx(nodes, [tensor("shape", [2], [8000, 9000])], ("n", 9000))
        self.assertEqual(self.json("models", "--export=m.onnx")["classes"], 8000)

    def test_a_flat_input_becomes_an_image_and_many_bands_may_come_last(self):
        tensors = [weights("w", 5, 3, 2, 4), weights("m", 5, 24), tensor("s", [4], [-1, 3, 2, 4])]
        idiom = [node("Reshape", "x s", "i"), node("Conv", "i w", "y")]
        self.assert_alike(idiom, [node("Gemm", "x m", "y", transB=1)], tensors, ("n", 24))
        nodes = [node("Transpose", "x", "t", perm=[0, 3, 1, 2]), node("Conv", "t w", "y")]
        self.write_onnx(nodes, [weights("w", 4, 6, 3, 3)], ("n", 16, 24, 6))
        self.assertEqual(self.json("models", "--export=m.onnx")["input"], [16, 24, 6])
