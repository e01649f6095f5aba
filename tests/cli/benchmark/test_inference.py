"""--duration, --latency and the header of inference, in runs and in sweeps."""

import json
import re
import struct

from program import TINY, TOP, ProgramTest

WORK = f"--model={TINY}", "--device=cpu", "--num_intra_threads=1"
RUN = *WORK, "--batch_size=2"
SWEEP = "sweep", *WORK, "--out=out", "--repeat=1", "--nolayers"


class InferenceTest(ProgramTest):
    def text_and_record(self, *flags):
        result = self.cnnbench(*RUN, *flags, "--json=-")
        return result.stderr, json.loads(result.stdout)

    def swept_config(self):
        (path,) = (self.folder / "out").glob("*.json")
        return json.loads(path.read_text())["config"]

    def write_images(self):
        (self.folder / "data").mkdir()
        for part in "train", "t10k":
            images = struct.pack(">4I", 0x803, 4, 28, 28) + bytes(range(196)) * 16
            labels = struct.pack(">2I", 0x801, 4) + bytes(range(4))
            (self.folder / "data" / f"{part}-images-idx3-ubyte").write_bytes(images)
            (self.folder / "data" / f"{part}-labels-idx1-ubyte").write_bytes(labels)
        return "--data_dir=data", f"--model={TOP}/models/examples/fashion.json"


class Duration(InferenceTest):
    def test_the_record_and_the_text_give_the_steps_that_were_taken(self):
        text, record = self.text_and_record("--duration=0.001m")
        config, steps = record["config"], len(record["step_seconds"])
        self.assertTrue(record["complete"])
        self.assertAlmostEqual(config["duration_seconds"], 0.06)
        self.assertEqual(config["num_batches"], steps)
        self.assertIn("\nDuration:    0.06 s\n", text)
        self.assertNotIn("Num batches", text)
        self.assertIn(f"\nTimed steps: {steps:,} in ", text)

    def test_evaluations_and_checkpoints_keep_their_steps(self):
        flags = "--eval_during_training_every_n_steps=5", "--train_dir=saved"
        text, record = self.text_and_record(
            "--duration=0.1", "--num_warmup_batches=0", *self.write_images(), *flags
        )
        steps = record["config"]["num_batches"]
        evaluated = re.findall(r"Running evaluation at global_step (\d+)", text)
        self.assertEqual(list(map(int, evaluated)), list(range(5, steps + 1, 5)))
        self.assertIn(f"Running final evaluation at global_step {steps}\n", text)
        self.assertEqual(len(list((self.folder / "saved").glob(f"ckpt-{steps}-*"))), 1)

    def test_a_sweep_passes_it_on_and_resumes_only_with_it(self):
        self.cnnbench(*SWEEP, "--duration=0.01s")
        self.assertEqual(self.swept_config()["duration_seconds"], 0.01)
        self.assertIn("Keeping 1 finished run", self.cnnbench(*SWEEP, "--duration=0.01s").stdout)
        self.assert_refused([*SWEEP, "--duration=1s"], "holds a sweep with the flags")

    def test_a_second_length_and_bad_values_are_refused(self):
        for start in RUN, SWEEP:
            self.assert_refused([*start, "--duration=1", "--num_batches=3"], "both set")
            for value in "0", "-1", "nan", "169h":
                self.assert_refused([*start, f"--duration={value}"], "--duration must be from")
            for value in "500ms", "10x", "s":
                self.assert_refused([*start, f"--duration={value}"], "seconds, minutes or hours")
        self.assert_refused([*RUN, "--duration=1", "--num_epochs=1"], "--num_epochs and --duration")
        self.assert_refused([*RUN, "--duration=1", "--eval"], "--num_eval_batches")


class Latency(InferenceTest):
    def test_it_is_inference_with_the_copies_apart(self):
        text, record = self.text_and_record("--latency", "--num_batches=3")
        self.assertTrue(record["config"]["latency"] and record["config"]["forward_only"])
        self.assertIn("\nMode:        forward only, latency\n", text)
        self.assertRegex(text, r"\nLatency: +min .* p50 .* p90 .* p99 ")
        self.assertIn(f"{1e3 * record['copy_in_seconds']:.3f} ms to copy in", text)
        self.assertIn(f"{1e3 * record['copy_out_seconds']:.3f} ms to copy out", text)

    def test_a_small_data_set_is_streamed_from_the_host(self):
        flags = *self.write_images(), "--num_batches=3"
        self.assertIn("input_wait_seconds", self.json(*RUN, *flags, "--latency"))
        plain = self.json(*RUN, *flags, "--forward_only")
        self.assertEqual({"input_wait_seconds", "copy_in_seconds"} & set(plain), set())

    def test_a_sweep_passes_it_on_and_resumes(self):
        flags = *SWEEP, "--latency", "--num_batches=2"
        self.cnnbench(*flags)
        self.assertTrue(self.swept_config()["latency"])
        self.assertIn("Keeping 1 finished run", self.cnnbench(*flags).stdout)

    def test_it_is_not_compared_with_plain_inference(self):
        self.cnnbench(*RUN, "--forward_only", "--num_batches=2", "--json=base.json")
        self.assert_refused([*RUN, "--latency", "--baseline=base.json"], "against latency")

    def test_what_is_no_latency_is_refused(self):
        for flag, phrase in (
            ("--noforward_only", "--forward_only=false"),
            ("--eval", "--eval"),
            ("--input_only", "--input_only"),
            ("--eval_during_training_every_n_steps=2", "--eval_during_training"),
            ("--num_gpus=2", "one device"),
        ):
            self.assert_refused([*RUN, "--latency", flag], "--latency times", phrase)
        for flag in "--noforward_only", "--num_gpus=1,2":
            self.assert_refused([*SWEEP, "--latency", flag], "--latency times")


class Header(InferenceTest):
    def test_only_training_names_an_optimizer_and_every_log_is_read(self):
        for flag in "--noforward_only", "--forward_only", "--latency":
            with self.subTest(flag):
                text, record = self.text_and_record(flag, "--duration=0.01")
                infers = flag != "--noforward_only"
                self.assertEqual("Optimizer:" in text, not infers)
                self.assertEqual(record["config"]["optimizer"], "sgd")
                (self.folder / "run.log").write_text(text)
                (row,) = self.json("report", "run.log")["configurations"]
                self.assertEqual(row["forward_only"], infers)
                self.assertAlmostEqual(row["images_per_sec"], record["images_per_sec"], delta=0.01)
