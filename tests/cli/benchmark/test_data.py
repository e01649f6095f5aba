import gzip
import json
import random
import statistics
import struct

from images import safetensors_in
from program import TINY, TOP, ProgramTest

FASHION = "/usr/share/datasets/fashion-mnist"
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
TEST_IMAGES, TEST_LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"
RUN = ["--device=cpu", "--model=model.json", "--data_dir=data", "--num_warmup_batches=0"]
SHORT = [*RUN, "--batch_size=4", "--num_batches=2"]


def idx(sizes, values=b"", kind=8):
    return struct.pack(f">2xBB{len(sizes)}I", kind, len(sizes), *sizes) + bytes(values)


def pictures(classes, seed):
    """Images of 2 x 3 in which the pixel of the class is bright."""
    noise = random.Random(seed)
    return [[noise.randrange(60) + 190 * (i == c) for i in range(6)] for c in classes]


class DataTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.data = self.folder / "data"
        self.data.mkdir()

    def write(self, files):
        for path in self.data.iterdir():
            path.unlink()
        for name, content in files.items():
            if content is not None:
                (self.data / name).write_bytes(content)

    def assert_batch_is(self, images, labels, *flags):
        """A batch as large as the set holds each image once, standardised, with its label."""
        self.cnnbench(*flags, f"--batch_size={len(images)}", "--num_batches=1", "--dump_step=dump")
        dump = safetensors_in(self.folder / "dump")
        every = [value for image in images for value in image]
        mean, deviation = statistics.fmean(every), statistics.pstdev(every)
        values = [round(value * deviation + mean) for value in dump["input"]]
        size = len(images[0])
        batch = [(values[size * n :][:size], label) for n, label in enumerate(dump["labels"])]
        self.assertEqual(sorted(batch), sorted(zip(images, labels, strict=True)))
        return batch


class Idx(DataTest):
    def setUp(self):
        super().setUp()
        self.labels = [n % 3 for n in range(30)]
        self.images = pictures(self.labels, 1)
        # Four of the 23 test images have a wrong label, the last among them.
        shown = [n % 3 for n in range(23)]
        told = [(c + (n in (0, 7, 8, 22))) % 3 for n, c in enumerate(shown)]
        self.files = {
            IMAGES: idx([30, 2, 3], sum(self.images, [])),
            LABELS: idx([30], self.labels),
            TEST_IMAGES: idx([23, 2, 3], sum(pictures(shown, 2), [])),
            TEST_LABELS: idx([23], told),
        }
        self.write(self.files)
        self.write_model()

    def write_model(self, shape=(2, 3, 1), classes=3):
        layers = [
            {"name": "norm", "type": "batch_norm"},
            {"name": "out", "type": "dense", "units": classes},
        ]
        model = {"format": 1, "name": "m", "input": shape, "classes": classes, "layers": layers}
        (self.folder / "model.json").write_text(json.dumps(model))

    def test_an_epoch_is_every_image_once_in_an_order_that_the_seed_decides(self):
        orders = [
            self.assert_batch_is(self.images, self.labels, *RUN, flag)
            for flag in ("--device=cpu", "--device=reference", "--tf_random_seed=5")
        ]
        self.assertEqual(orders[0], orders[1])
        self.assertNotEqual(orders[0], orders[2])

    def test_every_test_image_counts_once_at_any_batch_size(self):
        for device, batch in (("cpu", 5), ("cpu", 23), ("cpu", 40), ("reference", 11)):
            flags = [f"--device={device}", f"--batch_size={batch}", "--init_learning_rate=0.3"]
            record = self.json(*RUN, *flags, "--num_batches=60")
            self.assertEqual((record["test_accuracy"], record["test_images"]), (19 / 23, 23))

    def test_the_text_names_the_data_and_ends_as_scripts_expect(self):
        lines = self.cnnbench(*RUN, "--batch_size=4", "--num_epochs=2").stdout.splitlines()
        self.assertIn("Dataset:     mnist (real, from 'data')", lines)
        self.assertIn("Num batches: 15", lines)
        self.assertRegex("\n".join(lines), r"Test accuracy: \d\.\d{4} on 23 images")
        self.assertRegex(lines[-2], "^total images/sec")

    def test_kaggles_nested_files_and_torchvisions_root_read_alike(self):
        expected = self.json(*SHORT)["loss"]
        for root, place in (("kaggle", "{0}/{0}"), ("torchvision", "MNIST/raw/{}")):
            for name, content in self.files.items():
                path = self.folder / root / place.format(name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            self.assertEqual(self.json(*SHORT, f"--data_dir={root}")["loss"], expected)
        (self.folder / "torchvision" / "KMNIST" / "raw").mkdir(parents=True)
        self.assert_refused([*SHORT, "--data_dir=torchvision"], "KMNIST", "give one")

    def test_no_output_replaces_the_data(self):
        self.assert_refused([*SHORT, f"--dump_step=data/{LABELS}"], "would replace")

    def test_the_usual_names_and_gzip_read_alike(self):
        expected = self.json(*SHORT)["loss"]
        for rename, encode in (
            (lambda name: name + ".gz", gzip.compress),
            (lambda name: name + ".gz", bytes),
            (lambda name: name.replace("-idx", ".idx"), gzip.compress),
            (lambda name: name.upper().replace("-", "_"), bytes),
            (lambda name: "emnist-digits-" + name.replace("t10k", "test"), bytes),
        ):
            files = {rename(name): encode(content) for name, content in self.files.items()}
            self.write({**files, "._" + IMAGES: b"macOS"})
            self.assertEqual(self.json(*SHORT)["loss"], expected)

    def test_a_bad_file_is_named_with_the_cause(self):
        good = self.files[IMAGES]
        zipped = gzip.compress(good)
        for name, content, cause in (
            (IMAGES, None, "lacks the file"),
            (IMAGES, b"", "is empty"),
            (IMAGES, good[:9], "truncated in its header"),
            (IMAGES, good[:-1], "promises 180 values, and it has 179"),
            (IMAGES, good + b"\0", "more than the 180 values"),
            (IMAGES, zipped[:-20], "truncated in its gzip stream"),
            (IMAGES, zipped[:-4], "truncated in its gzip stream"),
            (IMAGES, zipped[:-8] + bytes(8), "damaged gzip"),
            (IMAGES, b"<!DOCTYPE html>", "web page"),
            (IMAGES, b"label,pixel1\n", "not an IDX file"),
            (IMAGES, idx([30, 2, 3], kind=13), "type 0x0d"),
            (IMAGES, self.files[LABELS], "does not hold images"),
            (IMAGES, idx([2**32 - 1] * 3), "past the limit of 1"),
            (IMAGES, idx([30, 5000, 5000]), "promises 750,000,000 values, and it has 0"),
            (IMAGES, idx([30, 0, 3]), "holds nothing"),
            (LABELS, good, "does not hold labels"),
            (LABELS, idx([29], bytes(29)), "has 29 labels"),
            (TEST_IMAGES, idx([23, 3, 2], bytes(138)), "has them of 3x2"),
            ("other-" + IMAGES, good, "one data set in a folder"),
        ):
            with self.subTest(cause):
                self.write({**self.files, name: content})
                self.assert_refused(SHORT, name, cause)

    def test_a_foreign_folder_is_refused_by_what_it_holds(self):
        for name, cause in (
            ("cifar.tfrecords", "TFRecord"),
            ("data_batch_1.mat", "Matlab"),
            ("cifar-10-binary.tar.gz", "archive"),
            ("notes.txt", "no data set"),
        ):
            self.write({name: b"x"})
            self.assert_refused(SHORT, "'data'", cause)
        self.assert_refused([*SHORT, "--data_dir=absent"], "'absent'", "No such file")

    def test_the_model_must_suit_the_data(self):
        self.write_model(shape=(3, 2, 1))
        self.assert_refused(SHORT, "3x2x1", "2x3x1")
        self.write_model(classes=2)
        self.assert_refused(SHORT, "has 2 classes", "go up to 2")
        self.assert_refused([*SHORT, "--model=resnet50"], "made for imagenet", "mnist")

    def test_a_run_on_real_data_is_not_compared_with_a_synthetic_one(self):
        self.cnnbench(*SHORT, f"--data_dir={self.data}", "--json=real.json")
        record = json.loads((self.folder / "real.json").read_text())
        del record["config"]["data_dir"]
        (self.folder / "synthetic.json").write_text(json.dumps(record))
        self.assert_refused(["compare", "real.json", "synthetic.json"], "mnist (real data)")

    def test_check_covers_the_batch(self):
        result = self.json("check", *RUN[:3], "--batch_size=7")
        self.assertEqual((result["verdict"], result["layers"][0]["name"]), ("pass", "input"))


class Cifar(DataTest):
    extension, archive = ".bin", "cifar-10-batches-bin"
    batch_of = staticmethod(bytes.__add__)

    def setUp(self):
        super().setUp()
        self.planes = [random.Random(n).randbytes(3072) for n in range(6)]
        names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
        self.files = {
            name + self.extension: self.batch_of(bytes([9 - n]), self.planes[n])
            for n, name in enumerate(names)
        }
        self.write(self.files)

    def test_colour_planes_become_channels(self):
        images = [[p[c * 1024 + i] for i in range(1024) for c in range(3)] for p in self.planes[:5]]
        self.assert_batch_is(images, [9, 8, 7, 6, 5], *RUN, f"--model={TINY}")

    def test_the_data_picks_the_model_of_a_name_and_may_lie_in_its_archives_folder(self):
        self.data.rename(self.folder / self.archive)
        record = self.json(*SHORT, "--model=trivial", "--data_dir=.")
        self.assertEqual((record["config"]["data_name"], record["test_images"]), ("cifar10", 1))

    def test_a_bad_batch_is_named_with_the_cause(self):
        name = "data_batch_4.bin"
        for content, cause in (
            (None, "lacks the file"),
            (b"", "record 1 has 0 of 3073 bytes"),
            (self.files[name] + bytes(100), "record 2 has 100 of 3073 bytes"),
            (b"\x80" + self.planes[0], "has the label 128"),
        ):
            self.write({**self.files, name: content})
            self.assert_refused([*SHORT, f"--model={TINY}"], name, cause)

    def test_distortions_shift_and_flip_inside_a_black_border(self):
        image = bytes(1 + i % 32 + 7 * (i // 32 % 32) for i in range(3072))
        self.write(dict.fromkeys(self.files, self.batch_of(b"\1", image)))
        flags = [f"--model={TINY}", "--distortions", "--batch_size=40", "--dump_step=dump"]
        self.assertTrue(self.json(*SHORT, *flags)["config"]["distortions"])
        mean, deviation = statistics.fmean(image), statistics.pstdev(image)
        reds = [
            round(v * deviation + mean) for v in safetensors_in(self.folder / "dump")["input"][::3]
        ]
        possible = {
            tuple(
                image[32 * y + x] if 0 <= y < 32 and 0 <= x < 32 else 0
                for y in range(down, down + 32)
                for x in range(right, right + 32)[::step]
            ): step
            for down in range(-4, 5)
            for right in range(-4, 5)
            for step in (1, -1)
        }
        seen = {tuple(reds[1024 * n :][:1024]) for n in range(40)}
        self.assertGreater(len(seen), 25)
        self.assertEqual({possible[one] for one in seen}, {1, -1})


def python_2_batch(labels, planes):
    """These are the opcodes that Python 2 and an old NumPy wrote into the official files."""
    shape = b"M" + struct.pack("<H", len(labels)) + b"M\x00\x0c\x86"
    dtype = b"cnumpy\ndtype\nU\x02u1K\0K\1\x87R(K\3U\1|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R(K\1"
    array += shape + dtype + b"\x89T" + struct.pack("<I", len(planes)) + planes + b"tb"
    numbers = b"".join(b"K" + bytes([label]) for label in labels)
    return b"\x80\2}q\1(U\4data" + array + b"U\6labels](" + numbers + b"eu."


class CifarPickles(Cifar):
    extension, archive = "", "cifar-10-batches-py"
    batch_of = staticmethod(python_2_batch)

    def test_a_bad_batch_is_named_with_the_cause(self):
        name = "data_batch_4"
        for content, cause in (
            (None, "lacks the file"),
            (b"", "is empty"),
            (self.files[name][:-100], "truncated"),
            (python_2_batch([10], self.planes[0]), "record 1 has the label 10"),
            (python_2_batch([1, 2], self.planes[0]), "shape does not match"),
            (b"\x80\2cos\nsystem\nU\x09touch ran\x85R.", "no dictionary"),
            (b"\x80\2" + b"N" * 2_000_000, "limit of 1,000,000 values"),
        ):
            self.write({**self.files, name: content})
            self.assert_refused([*SHORT, f"--model={TINY}"], name, cause)
        self.assertFalse((self.folder / "ran").exists())


class FashionMnist(ProgramTest):
    def test_the_example_learns_within_a_tenth_of_an_epoch(self):
        model = TOP / "models" / "examples" / "fashion.json"
        flags = ["--device=cpu", "--optimizer=momentum", "--num_epochs=0.1"]
        record = self.json(f"--model={model}", f"--data_dir={FASHION}", *flags)
        self.assertEqual(record["test_images"], 10000)
        self.assertGreater(record["test_accuracy"], 0.7)
