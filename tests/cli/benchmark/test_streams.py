"""TFRecord shards and folders of images, as the pipeline streams them."""

import gzip
import json
import random

from images import example, flat_image, framed, jpeg, png, safetensors_in, write_model, write_shards
from program import ProgramTest

RUN = ["--device=cpu", "--model=m.json", "--data_dir=data", "--num_warmup_batches=0"]
COUNT = 96


class StreamTest(ProgramTest):
    """Image n has the grey level 2 n and the label n. There are 24 shards, so three groups."""

    def setUp(self):
        super().setUp()
        self.data = self.folder / "data"
        write_model(self.folder / "m.json", COUNT)
        self.records = [example(flat_image(2 * n), n) for n in range(COUNT)]
        self.shards = self.write("train", self.records)

    def write(self, split, records, each=4):
        for old in self.data.glob(f"{split}-*"):
            old.unlink()
        return write_shards(
            self.data, split, [records[n:][:each] for n in range(0, len(records), each)]
        )

    def first_batch(self, size, *flags):
        """Returns the labels and the bytes."""
        self.cnnbench(*RUN, f"--batch_size={size}", "--num_batches=1", "--dump_step=dump", *flags)
        dump = safetensors_in(self.folder / "dump")
        return list(dump["labels"]), [round((value + 1) * 127.5) for value in dump["input"]]


class Shards(StreamTest):
    def test_each_epoch_takes_every_image_once_with_its_label_in_a_new_order(self):
        labels, values = self.first_batch(2 * COUNT)
        self.assertEqual(values, [2 * label for label in labels for _ in range(48)])
        epochs = labels[:COUNT], labels[COUNT:]
        self.assertEqual([sorted(epoch) for epoch in epochs], [list(range(COUNT))] * 2)
        self.assertNotEqual(set(epochs[0][:32]), set(epochs[1][:32]))
        self.assertNotEqual(labels, self.first_batch(2 * COUNT, "--tf_random_seed=5")[0])
        self.assertEqual(labels, self.first_batch(2 * COUNT, "--device=reference")[0])

    def test_the_steps_do_not_depend_on_the_threads_or_the_cache(self):
        noise = random.Random(1)
        self.write("train", [example(png(9, 12, noise.randbytes(324)), n) for n in range(50)])
        flags = [*RUN, "--batch_size=11", "--num_batches=30", "--distortions"]
        losses = [
            self.json(*flags, flag)["loss"]
            for flag in (
                "--datasets_num_private_threads=1",
                "--datasets_num_private_threads=7",
                "--datasets_use_caching",
                "--nodistortions",
            )
        ]
        self.assertEqual(losses[:3], [losses[0]] * 3)
        self.assertNotEqual(losses[0], losses[3])

    def test_one_cached_sample_repeats(self):
        labels, _ = self.first_batch(20, "--datasets_repeat_cached_sample")
        self.assertEqual(len(set(labels)), 1)

    def test_a_crop_covers_a_tenth_of_a_box(self):
        corner = png(40, 40, bytes(255 * (i // 120 < 8 and i % 120 < 24) for i in range(4800)))
        write_model(self.folder / "m.json", 2, (40, 40, 1))

        def crops_with_the_corner(box):
            self.write("train", [example(corner, 1, box)])
            _, values = self.first_batch(60)
            return sum(max(values[1600 * n :][:1600]) > 100 for n in range(60))

        self.assertEqual(crops_with_the_corner((0, 0, 0.2, 0.2)), 60)
        self.assertLess(crops_with_the_corner(None), 50)

    def test_a_model_without_a_background_class_counts_labels_from_one(self):
        write_model(self.folder / "m.json", 1000)
        self.write("train", [example(flat_image(0), 1), example(flat_image(0), 1000)])
        self.assertEqual(sorted(self.first_batch(2)[0]), [0, 999])

    def test_damage_names_the_file_and_the_record(self):
        path = self.shards[0]
        whole, first = path.read_bytes(), framed(self.records[0])
        flipped = bytearray(whole)
        flipped[len(first) + 30] ^= 1
        for content, *phrases in (
            (flipped, "record 2 of", "bad checksum"),
            (whole[:-1], "record 4 of", "cut short"),
            (b"", "is empty"),
            (whole + b"\0", "record 5 of", "cut short"),
            (first + bytes(12) + first, "record 2 of", "bad checksum in its header"),
            (gzip.compress(whole), "gzipped"),
            (first + framed(b"", 2**63), "record 2 of", "limit of 64"),
            (first + framed(example(flat_image(0), COUNT)), "record 2 of", f"the label {COUNT}"),
            (framed(example(flat_image(0), -1)), "record 1 of", "the label -1"),
            (framed(b"\xff" * 20), "record 1 of", "no tf.Example"),
            (framed(b""), "lacks 'image/encoded'"),
        ):
            with self.subTest(phrases):
                path.write_bytes(content)
                result = self.cnnbench(*RUN, "--batch_size=32", "--num_batches=4", status=2)
                for phrase in path.name, *phrases:
                    self.assertIn(phrase, result.stderr)
                self.assertNotIn("total images/sec", result.stdout)

    def test_a_few_bad_images_are_skipped_and_many_end_the_run(self):
        cut = jpeg(64, 64, random.Random(1).randbytes(3 * 64 * 64))[:700]
        self.write("train", [example(b"GIF89a", 0), example(cut, 1), *self.records[2:]])
        self.assertEqual(sorted(self.first_batch(COUNT)[0]), [-1, -1, *range(2, COUNT)])
        record = self.json(*RUN, "--batch_size=8", "--num_batches=200")
        self.assertEqual(record["skipped_images"], 2)
        self.assertRegex("".join(record["notes"]), "record 1 of .*00000-of-00024' .it is neither")
        self.write("train", [example(b"", 0)] * 30 + self.records)
        self.assertIn("too many images", self.cnnbench(*RUN, status=2).stderr)

    def test_the_run_says_how_long_it_waited_and_for_what(self):
        large = jpeg(600, 600, bytes(range(200)) * 5400)
        self.write("train", [example(large, 0)])
        flags = [*RUN, "--batch_size=8", "--num_batches=20", "--json=real.json"]
        text = self.cnnbench(*flags).stdout
        record = json.loads((self.folder / "real.json").read_text())
        waited, steps = 20 * record["input_wait_seconds"], sum(record["step_seconds"])
        self.assertTrue(0 < waited < steps, (waited, steps))
        self.assertRegex(text, rf"Input wait: +{waited:.3f} s, {waited / steps:.1%} of the time")
        # The scheduler decides how long this run waits. input_wait_test.cpp holds the figures.
        self.assertEqual(
            "ing is the limit of the input" in text, waited >= 0.03 * 160 / record["images_per_sec"]
        )
        self.cnnbench(*flags, "--data_dir=", "--json=synthetic.json")
        self.assert_refused(["compare", "real.json", "synthetic.json"], "(real data)")

    def test_input_only_is_never_taken_for_training(self):
        self.cnnbench(*RUN, "--num_batches=5", "--json=real.json")
        text = self.cnnbench(*RUN, "--num_batches=5", "--input_only", "--json=input.json").stdout
        self.assertRegex(text.splitlines()[-2], "^total images/sec")
        (self.folder / "input.log").write_text(text)
        for name in "input.json", "input.log":
            self.assert_refused(["compare", "real.json", name], "input only")
        self.assert_refused(["--input_only"], "--data_dir")

    def test_check_and_speedup_take_a_stream(self):
        result = self.json("check", *RUN[:3], "--batch_size=3")
        self.assertEqual((result["verdict"], result["layers"][0]["name"]), ("pass", "input"))
        self.cnnbench("speedup", *RUN, "--baseline=reference")

    def test_no_output_replaces_a_shard(self):
        self.assert_refused([*RUN, f"--json=data/{self.shards[3].name}"], "would replace")


class Folders(StreamTest):
    def setUp(self):
        super().setUp()
        self.write("train", [])
        self.put("train/zebra/1.JPEG", flat_image(30))
        self.put("train/ant/deeper/é.png", flat_image(10))
        self.put("train/bee/a.jpg", jpeg(16, 16, bytes([20] * 768), "-grayscale"))
        for litter in ".DS_Store", "ant/.DS_Store", "ant/._1.jpg", "bee/Thumbs.db", ".cache/1.jpg":
            self.put(f"train/{litter}", b"x")

    def put(self, name, content):
        (self.data / name).parent.mkdir(parents=True, exist_ok=True)
        (self.data / name).write_bytes(content)

    def test_classes_are_the_sorted_names_from_one_with_a_background_class(self):
        for classes, first in (3, 0), (4, 1), (1001, 1), (1000, 0):
            write_model(self.folder / "m.json", classes)
            labels, values = self.first_batch(3)
            self.assertEqual(
                sorted(zip(labels, values[::48], strict=True)),
                [(first + n, 10 + 10 * n) for n in range(3)],
            )
        write_model(self.folder / "m.json", 2)
        self.assert_refused(RUN, "has 3 classes")

    def test_validation_classes_keep_the_numbers_of_training(self):
        self.cnnbench(*RUN, "--num_batches=1", "--train_dir=saved")
        flags = [*RUN, "--eval", "--train_dir=saved"]
        self.assert_refused(flags, "no validation images")
        self.put("val/1.jpg", flat_image(30))
        self.assert_refused(flags, "named for its class")
        (self.folder / "data/val/1.jpg").unlink()
        self.put("val/zebra/1.jpg", flat_image(30))
        self.assertEqual(self.first_batch(2, *flags)[0], [2, -1])
        self.put("val/yak/1.jpg", flat_image(30))
        self.assert_refused(flags, "the class 'yak'")
