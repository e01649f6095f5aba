"""Files that real TensorFlow, Pillow and NumPy wrote."""

import gzip
import io
import pickle
from pathlib import Path

import numpy as np
from images import write_model
from peer.tf_input import evaluation_image, write_shard
from PIL import Image
from program import TINY, TOP, ProgramTest
from safetensors.numpy import load_file
from test_data import FASHION


def encoded(pixels, mode=None, kind="JPEG", **options):
    content = io.BytesIO()
    image = Image.fromarray(pixels)
    image.convert(mode or image.mode).save(content, kind, **options)
    return content.getvalue()


def blotches(height, width):
    noise = np.random.default_rng(width).integers(
        0, 256, (1 + height // 5, 1 + width // 5, 3), "u1"
    )
    return np.asarray(Image.fromarray(noise).resize((width, height)))


class Shards(ProgramTest):
    def test_evaluation_sees_what_tensorflow_does(self):
        sizes = (375, 500), (500, 333), (224, 224), (31, 77), (1200, 1601), (257, 256)
        images = [encoded(blotches(*size), quality=90) for size in sizes]
        images += [encoded(blotches(300, 400), mode) for mode in ("L", "CMYK")]
        images += [encoded(blotches(300, 401), progressive=True, subsampling=n) for n in range(3)]
        images += [encoded(blotches(300, 402), mode, "PNG") for mode in ("RGB", "RGBA", "P", "L")]
        write_shard(self.folder / "validation-00000-of-00001", [(image, 1) for image in images])
        write_model(self.folder / "m.json", 2, (224, 224, 3))
        flags = [
            "--model=m.json",
            "--device=cpu",
            "--train_dir=saved",
            f"--batch_size={len(images)}",
        ]
        self.cnnbench(*flags, "--num_batches=1", "--init_learning_rate=0")
        self.cnnbench(*flags, "--eval", "--data_dir=.", "--dump_step=dump")
        ours = load_file(self.folder / "dump")["input"]
        errors = [
            np.abs(ours[n] - evaluation_image(image, 224)).mean() for n, image in enumerate(images)
        ]
        print(f"The largest mean error of an image is {max(errors):.4f}.")
        self.assertLess(max(errors), 0.02, errors)

    def test_fashion_mnist_as_jpeg_shards_trains_to_85_percent(self):
        for split, name, shards in ("train", "train", 30), ("validation", "t10k", 4):
            images, labels = (
                np.frombuffer(
                    gzip.decompress(Path(FASHION, f"{name}-{part}-ubyte.gz").read_bytes()), "u1"
                )
                for part in ("images-idx3", "labels-idx1")
            )
            pictures = images[16:].reshape(-1, 28, 28)
            pairs = [
                (encoded(p, quality=95), int(c)) for p, c in zip(pictures, labels[8:], strict=True)
            ]
            for n in range(shards):
                write_shard(self.folder / f"{split}-{n:05}-of-{shards:05}", pairs[n::shards])
        flags = [
            f"--model={TOP}/models/examples/fashion.json",
            "--device=cpu",
            "--data_dir=.",
            "--train_dir=saved",
        ]
        schedule = "--piecewise_learning_rate_schedule=0.002;14;0.0004;18;0.0001"
        self.cnnbench(*flags, "--optimizer=adam", "--num_epochs=20", schedule)
        record = self.json(*flags, "--eval")
        print(f"The accuracy is {record['test_accuracy']}.")
        self.assertEqual(record["test_images"], 10000)
        self.assertGreaterEqual(record["test_accuracy"], 0.85)
        (checkpoint,) = self.folder.glob("saved/*.safetensors")
        self.assertTrue(any(name.startswith("second_moment.") for name in load_file(checkpoint)))


class Pickles(ProgramTest):
    def test_every_protocol_and_form_of_labels_reads_alike(self):
        data = np.random.default_rng(1).integers(0, 256, (3, 3072), "u1")
        labels = np.array([9, 0, 4])
        names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
        flags = [f"--model={TINY}", "--device=cpu", "--num_batches=2"]
        (self.folder / "binary").mkdir()
        for name in names:
            np.column_stack([labels, data]).astype("u1").tofile(
                self.folder / "binary" / f"{name}.bin"
            )
        expected = self.json(*flags, "--data_dir=binary")["loss"]
        for protocol in range(2, 6):
            for key, form in (str, labels.tolist()), (str.encode, labels), (str, list(labels)):
                batch = {key("labels"): form, key("data"): data, key("filenames"): [b"a", "b", 1.5]}
                for name in names:
                    (self.folder / name).write_bytes(pickle.dumps(batch, protocol))
                self.assertEqual(self.json(*flags, "--data_dir=.")["loss"], expected)
