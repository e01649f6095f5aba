"""An accuracy has the right labels, the right scale and all of the images, or there is none."""

import json
import os
import shutil
import struct

from images import (
    example,
    field,
    jpeg,
    png,
    png_of,
    safetensors_in,
    varint,
    write_model,
    write_shards,
)
from onnx_files import node, number, onnx_model, tensor, text
from program import ProgramTest, not_under_wine

COLOURS = {"blue": (0, 0, 200), "green": (0, 200, 0), "red": (200, 0, 0)}
RUN = ["--device=cpu", "--data_dir=data", "--model=m.onnx", "--batch_size=4"]
EVAL = [*RUN, "--eval", "--normalization=bytes"]
TRAIN = [*RUN, "--num_batches=2", "--num_warmup_batches=0"]


def picture(colour):
    return png(4, 4, bytes(COLOURS[colour]) * 16)


class AccuracyTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.write_classifier(3)

    def write_classifier(self, classes, places=(0, 1, 2), **keys):
        """Its outputs at `places` are the means of blue, green and red."""
        weights = [float(place == places[2 - c]) for c in range(3) for place in range(classes)]
        nodes = [
            node("GlobalAveragePool", "x", "p"),
            node("Flatten", "p", "f"),
            node("MatMul", "f w", "y"),
        ]
        model = onnx_model(nodes, [tensor("w", [3, classes], weights)], ("n", 3, 4, 4), **keys)
        (self.folder / "m.onnx").write_bytes(model)

    def put(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    def put_classes(self, folder="data/val", colours=COLOURS, count=2):
        for colour in colours:
            for n in range(count):
                self.put(f"{folder}/{colour}/{n}.png", picture(colour))

    def accuracy(self, *flags):
        record = self.json(*flags)
        return record["test_accuracy"], record["test_images"]

    def input_of(self, *flags):
        self.cnnbench(*flags, "--dump_step=dump")
        return safetensors_in(self.folder / "dump")["input"]


class Labels(AccuracyTest):
    def test_a_subset_of_the_classes_needs_their_names(self):
        self.put_classes()
        for classes in 4, 1000:
            self.write_classifier(classes, (3, 0, 2))
            self.assert_refused(EVAL, "has 3 classes", "--class_names")
            self.cnnbench(*TRAIN, "--data_dir=data/val")
        names = "\n".join(["green", "other", "red", "blue", *map(str, range(996))]) + "\n"
        crlf = names.replace("\n", "\r\n")
        for content in names.encode(), crlf.encode("utf-8-sig"), (crlf + "\r\n").encode("utf-16"):
            self.put("names.txt", content)
            self.assertEqual(self.accuracy(*EVAL, "--class_names=names.txt"), (1, 6))
        self.write_classifier(1001, (4, 1, 3))
        self.put("names.txt", names.replace("\n", "\r").encode())
        self.assertEqual(self.accuracy(*EVAL, "--class_names=names.txt"), (1, 6))

    def test_bad_class_names_are_refused_with_the_cause(self):
        self.put_classes()
        for names, cause in (
            (b"blue\ngreen", "names 2 classes"),
            (b"blue\n\nred", "line 2"),
            (b"blue\nred\nred", "repeats"),
            (b"blue\ngreen\nrde", "the class 'red'"),
        ):
            self.put("names.txt", names)
            self.assert_refused([*EVAL, "--class_names=names.txt"], cause)

    def test_one_folder_of_all_images_is_no_class(self):
        self.put("data/val/images/0.png", picture("red"))
        self.assert_refused(EVAL, "Sort the images into class folders")
        self.put_classes("data/train")
        self.assert_refused(EVAL, "Sort the images into class folders")

    def test_a_folder_without_images_is_no_class(self):
        self.put_classes()
        self.put("data/val/__MACOSX/red/._0.png", b"x")
        self.assertEqual(self.accuracy(*EVAL), (1, 6))

    def test_class_folders_alone_are_the_split_that_is_needed(self):
        self.put_classes("data")
        self.assertEqual(self.accuracy(*EVAL), (1, 6))
        self.assert_refused([*TRAIN, "--eval_during_training_every_n_steps=1"], "one set")

    def test_splits_with_other_names_and_numbered_folders_are_not_guessed_at(self):
        for split in "training", "testing", "valid":
            self.put_classes(f"data/{split}")
        self.assert_refused(EVAL, "train/CLASS")
        for name in "0", "2", "10":
            self.put(f"numbered/{name}/0.png", picture("red"))
        self.assert_refused([*EVAL, "--data_dir=numbered"], "numbered, and their order")

    def test_labels_of_another_kind_of_data_are_not_taken_for_the_same(self):
        self.put_classes("folders")
        write_shards(self.folder / "data", "train", [[example(picture("blue"), 0)]])
        self.cnnbench(*TRAIN, "--normalization=bytes", "--train_dir=saved", "--json=a.json")
        flags = [*EVAL, "--train_dir=saved", "--data_dir=folders"]
        self.assert_refused(flags, "trained on tfrecords", "--class_names")
        self.put("names.txt", b"blue\ngreen\nred")
        self.assertEqual(self.accuracy(*flags, "--class_names=names.txt"), (1, 6))
        self.cnnbench(*TRAIN, "--data_dir=folders", "--json=b.json")
        self.assert_refused(["compare", "a.json", "b.json"], "tfrecords against folders")

    def test_a_checkpoint_stores_its_classes_and_its_scale(self):
        write_model(self.folder / "m.json", 3)
        self.put_classes("data/train")
        self.put_classes("other/val", ["green", "red"])
        flags = [*RUN, "--model=m.json", "--train_dir=saved"]
        self.cnnbench(*flags, "--normalization=bytes", "--learning_rate=1e-4")
        flags += ["--eval", "--data_dir=other"]
        self.assertEqual(self.accuracy(*flags), (1, 4))
        self.assertEqual(max(self.input_of(*flags)), 200)
        self.assert_refused([*flags, "--normalization=unit"], "another --normalization")

    @not_under_wine("a name that is not UTF-8")
    def test_a_class_whose_name_is_not_utf_8_is_resumed(self):
        self.put_classes("data")
        (self.folder / "data/red").rename(self.folder / os.fsdecode(b"data/r\xf6d"))
        self.cnnbench(*TRAIN, "--normalization=bytes", "--train_dir=saved")
        self.assertEqual(self.accuracy(*EVAL, "--train_dir=saved"), (1, 6))

    def test_a_checkpoint_of_other_first_weights_is_refused(self):
        self.put_classes("data")
        self.cnnbench(*TRAIN, "--normalization=bytes", "--train_dir=saved")
        self.assertEqual(self.accuracy(*EVAL, "--train_dir=saved"), (1, 6))
        self.write_classifier(3, (1, 2, 0))
        self.assert_refused([*EVAL, "--train_dir=saved"], "other weights")
        (first,) = self.folder.glob("saved/ckpt-*")
        self.cnnbench(*TRAIN, "--train_dir=saved", "--num_batches=3")
        self.cnnbench("models", "--export=m.onnx", "--json=m.json")
        self.cnnbench(*TRAIN, "--model=m.json", "--train_dir=saved", "--max_ckpts_to_keep=1")
        self.assertTrue(first.exists())


class Wholeness(AccuracyTest):
    def test_images_that_are_not_read_are_named_and_may_be_one_in_a_hundred(self):
        self.put_classes(count=40)
        self.put("data/val/red/a.jfif", jpeg(4, 4, bytes(COLOURS["red"]) * 16))
        (self.folder / "data/val/red/0.png").rename(self.folder / "data/val/red/0")
        self.put("data/val/red/b.webp", b"RIFF")
        record = self.json(*EVAL)
        self.assertEqual(record["test_images"], 121)
        self.assertRegex(" ".join(record["notes"]), "1 of the 122 images .* not read.*b.webp")
        self.put("data/val/red/c.png", b"broken")
        self.assertIn("part of the data", self.cnnbench(*EVAL, status=2).stderr)
        self.put("data/val/d.png", picture("red"))
        self.assert_refused(EVAL, "part of the data", "2 of the 124")
        self.cnnbench(*TRAIN, "--data_dir=data/val")

    def test_an_accuracy_of_the_first_images_says_so(self):
        self.put_classes()
        self.assertIn("of the first 4 of 6", self.cnnbench(*EVAL, "--num_batches=1").stdout)

    def test_shards_must_be_one_whole_set(self):
        records = [[example(picture("blue"), 0)]] * 3
        for split in "train", "validation":
            first, *_, last = write_shards(self.folder / "data", split, records)
        self.assertEqual(self.accuracy(*EVAL), (1, 3))
        for copy in f"{first.name} (1)", "validation-00000-of-00001":
            shutil.copy(first, first.with_name(copy))
            self.assert_refused(EVAL, "not of one set")
            first.with_name(copy).unlink()
        last.unlink()
        self.assert_refused(EVAL, "2 of its 3 shards")
        (self.folder / "data" / "train-00001-of-00003").unlink()
        self.assertIn("2 of its 3 shards", self.cnnbench(*TRAIN).stdout)

    def test_an_example_in_two_parts_is_merged(self):
        def part(key, feature):
            return field(1, field(1, field(1, key) + field(2, feature)))

        image = part(b"image/encoded", field(1, field(1, picture("red"))))
        label = part(b"image/class/label", field(3, field(1, varint(2))))
        write_shards(self.folder / "data", "validation", [[image + label]])
        self.assertEqual(self.accuracy(*EVAL), (1, 1))

    def test_parquet_is_named(self):
        self.put("data/train-00000-of-00001.parquet", b"PAR1")
        self.assert_refused(EVAL, "Parquet or Arrow")

    @not_under_wine("a FIFO")
    def test_a_pipe_is_refused_and_not_waited_for(self):
        (self.folder / "data").mkdir()
        for name in "pipe.onnx", "data/validation-00000-of-00001", "ckpt-1.safetensors":
            os.mkfifo(self.folder / name)
        for flags in [], ["--model=pipe.onnx"], ["--train_dir=."]:
            self.assert_refused([*EVAL, *flags], "is a pipe")


class Scale(AccuracyTest):
    def test_an_input_of_whole_numbers_takes_bytes(self):
        self.put_classes()
        self.write_classifier(3, kind=2)
        self.assertEqual(set(self.input_of(*RUN, "--eval")), {0, 200})

    def test_imported_weights_on_a_resident_set_need_the_flag(self):
        for split in "train", "t10k":
            images = struct.pack(">4I", 0x803, 2, 1, 2) + bytes([51, 255, 255, 51])
            self.put(f"data/{split}-images-idx3-ubyte", images)
            self.put(f"data/{split}-labels-idx1-ubyte", struct.pack(">2I2B", 0x801, 2, 1, 0))
        identity = tensor("w", [2, 2], [1.0, 0.0, 0.0, 1.0])
        self.put("m.onnx", onnx_model([node("MatMul", "x w", "y")], [identity], ("n", 2)))
        for flags in TRAIN, [*RUN, "--eval", "--batch_size=2"]:
            self.assert_refused(flags, "--normalization=unit")
            values = self.input_of(*flags, "--normalization=unit")
            self.assertEqual({round(value, 5) for value in values}, {0.2, 1})

    def test_a_png_gives_its_stored_bytes(self):
        gamma = struct.pack(">I", 100000)
        deep = bytes([30, 255, 31, 128, 32, 0])
        # Adam7's passes over 8 x 8 pixels have these counts of rows and columns.
        passes = (1, 1), (1, 1), (1, 2), (2, 2), (2, 4), (4, 4), (4, 8)
        interlaced = [deep * width for height, width in passes for _ in range(height)]
        for image, wanted in (
            (png_of(8, 8, [bytes([30]) * 8] * 8, colour=0, gAMA=gamma), (30, 30, 30)),
            (png_of(8, 8, [deep * 8] * 8, depth=16, gAMA=gamma), (30, 31, 32)),
            (png_of(8, 8, interlaced, depth=16, interlace=1), (30, 31, 32)),
            (png_of(8, 8, [bytes([30, 31, 32, 0]) * 8] * 8, colour=6), (30, 31, 32)),
            (png_of(8, 8, [bytes([30, 9]) * 8] * 8, colour=4), (30, 30, 30)),
            (png_of(8, 8, [b"\x55\x55"] * 8, depth=2, colour=0), (85, 85, 85)),
            (png_of(8, 8, [b"\0"] * 8, depth=1, colour=3, PLTE=b"abc", tRNS=b"\0"), (97, 98, 99)),
        ):
            write_shards(self.folder / "data", "validation", [[example(image, 0)]])
            self.assertEqual(self.input_of(*EVAL, "--batch_size=1"), wanted * 16)


class OnnxWeights(AccuracyTest):
    def write_gemm(self, bias):
        nodes = [node("Gemm", "x w b", "y")]
        self.put("m.onnx", onnx_model(nodes, [tensor("w", [2, 2], [0.0] * 4), bias], (2, 2)))
        return ["--model=m.onnx", "--device=cpu", "--num_batches=1", "--num_warmup_batches=0"]

    def test_data_location_decides_where_the_weights_are(self):
        self.put("old.bin", struct.pack("<2f", 7, 8))
        stale = field(13, text(1, "location") + text(2, "old.bin"))
        for location, wanted in (b"", (1, 2)), (number(14, 0), (1, 2)), (number(14, 1), (7, 8)):
            flags = self.write_gemm(tensor("b", [2], [1.0, 2.0]) + stale + location)
            self.cnnbench(*flags, "--dump_step=dump")
            self.assertEqual(safetensors_in(self.folder / "dump")["logits"][:2], wanted)

    def test_a_bias_for_each_image_is_refused(self):
        self.cnnbench(*self.write_gemm(tensor("b", [1, 2], [1.0, 2.0])))
        self.assert_refused(self.write_gemm(tensor("b", [2, 1], [1.0, 2.0])), "its bias")


class Paths(AccuracyTest):
    def test_what_is_shared_has_only_last_names(self):
        self.put_classes("private/data")
        self.put("private/data/red/bad.png", b"x")
        flags = [*TRAIN, f"--data_dir={self.folder}/private/data", "--train_dir=private/saved"]
        self.cnnbench(*flags, "--json=plain.json")
        self.assertIn("private", (self.folder / "plain.json").read_text())
        for form in "html", "markdown", "svg":
            self.assertNotIn("private", self.cnnbench("report", "plain.json", f"--{form}=-").stdout)
        labelled = self.json(*flags, "--label=rack")
        self.assertEqual(labelled["config"]["data_dir"], "data")
        self.assertNotIn("private", json.dumps(labelled))

    def test_no_output_replaces_an_image_or_a_checkpoint(self):
        self.put_classes("data")
        self.cnnbench(*TRAIN, "--train_dir=saved")
        (checkpoint,) = self.folder.glob("saved/ckpt-*")
        best = shutil.copy(checkpoint, self.folder / "best")
        for path in self.folder / "data/red/0.png", checkpoint, best:
            before = path.read_bytes()
            for flag in "json", "dump_step":
                self.assert_refused([*TRAIN, f"--{flag}={path}"], "would replace")
            self.assertEqual(path.read_bytes(), before)
