"""--train_dir, --eval and evaluation during training."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import time

from images import example, flat_image, png, safetensors_in, write_model, write_shards
from program import TOP, ProgramTest, not_under_wine

RUN = ["--device=cpu", "--model=m.json", "--num_warmup_batches=0", "--batch_size=5"]
SAVING = [*RUN, "--train_dir=saved", "--num_batches=2"]
LAYERS = [
    {"name": "conv", "type": "conv", "filters": 4, "kernel": 3},
    {"name": "norm", "type": "batch_norm"},
    {"name": "drop", "type": "dropout"},
]


class CheckpointTest(ProgramTest):
    def setUp(self):
        super().setUp()
        write_model(self.folder / "m.json", 6, layers=LAYERS)

    def saved(self):
        return {int(p.name.split("-")[1]): p for p in self.folder.glob("saved/ckpt-*.safetensors")}

    def contents(self):
        return {path: path.read_bytes() for path in self.folder.glob("saved/[!.]*")}


class Resuming(CheckpointTest):
    def assert_resumes_to_the_bit(self, *flags):
        flags = [
            *RUN,
            "--optimizer=adam",
            "--piecewise_learning_rate_schedule=0.01;1;0.001",
            *flags,
        ]
        shutil.rmtree(self.folder / "saved", ignore_errors=True)
        whole = self.json(*flags, "--num_batches=8")["loss"]
        halves = [self.json(*flags, "--num_batches=4", "--train_dir=saved") for _ in range(2)]
        self.assertEqual(halves[0]["loss"] + halves[1]["loss"], whole)
        self.assertEqual((halves[1]["first_step"], sorted(self.saved())), (4, [4, 8]))

    def test_four_steps_and_four_more_are_eight(self):
        noise = random.Random(1)
        records = [[example(png(9, 12, noise.randbytes(324)), n % 6)] for n in range(27)]
        write_shards(self.folder / "shards", "train", records)
        self.assert_resumes_to_the_bit()
        self.assert_resumes_to_the_bit("--data_dir=shards", "--distortions")
        write_model(self.folder / "m.json", 10, (28, 28, 1), LAYERS)
        self.assert_resumes_to_the_bit("--data_dir=/usr/share/datasets/fashion-mnist")

    def test_damaged_data_does_not_lose_the_steps_before_it(self):
        records = [example(flat_image(n), 1 if n > 0 else 99) for n in range(200)]
        write_shards(self.folder / "shards", "train", [records])
        run = self.cnnbench(
            *SAVING, "--data_dir=shards", "--num_batches=50", "--display_every=1", status=2
        )
        self.assertEqual(list(self.saved()), [run.stdout.count("images/sec")])

    def test_a_checkpoint_moves_between_devices(self):
        flags = [*SAVING, "--optimizer=rmsprop"]
        whole = self.json(*flags, "--train_dir=", "--num_batches=4")["loss"]
        self.cnnbench(*flags, "--device=reference")
        for got, expected in zip(self.json(*flags)["loss"], whole[2:], strict=True):
            self.assertAlmostEqual(got, expected, places=4)

    def test_a_dump_holds_the_weights_that_were_resumed(self):
        self.cnnbench(*SAVING)
        self.cnnbench(*SAVING, "--dump_step=dump")
        weights = [safetensors_in(p)["out.weight"] for p in (self.saved()[2], self.folder / "dump")]
        self.assertEqual(*weights)

    def test_the_newest_are_kept_and_a_note_leaves_the_saving_out(self):
        flags = ["--num_batches=7", "--save_model_steps=2", "--num_warmup_batches=1"]
        text = self.cnnbench(*SAVING, *flags, "--max_ckpts_to_keep=3").stdout
        self.assertEqual(sorted(self.saved()), [5, 7, 8])
        self.assertRegex(text, "Saved 4 checkpoints .* images/sec leaves out")
        self.cnnbench(*SAVING, "--forward_only")
        self.assertEqual(sorted(self.saved()), [5, 7, 8])

    def test_a_damaged_checkpoint_gives_way_to_the_one_before(self):
        self.cnnbench(*SAVING, "--save_model_steps=1")
        newest = self.saved()[2]
        whole = newest.read_bytes()
        for content, cause in (
            (whole[:-1] + bytes([whole[-1] ^ 1]), "bad checksum"),
            (whole.replace(b'"images":"10"', b'"images":"11"'), "bad checksum"),
            (whole[:-1], "cut short"),
            (b"", "cut short"),
            (whole.replace(b'checkpoint":"2"', b'checkpoint":"3"'), "newer release"),
        ):
            newest.write_bytes(content)
            result = self.cnnbench(*SAVING, "--forward_only")
            self.assertRegex(result.stderr, f"{cause}.*starts from step 1")

    @not_under_wine("a kill that reaches the program")
    def test_a_kill_during_a_save_loses_nothing(self):
        write_model(self.folder / "m.json", 2000, (16, 16, 3))
        flags = [*SAVING, "--num_batches=100000", "--save_model_steps=1", "--max_ckpts_to_keep=1"]
        with subprocess.Popen(
            [self.program, *flags], cwd=self.folder, stdout=subprocess.DEVNULL
        ) as run:
            while run.poll() is None:
                run.send_signal(signal.SIGSTOP)
                os.waitpid(run.pid, os.WUNTRACED)
                if self.saved() and list(self.folder.glob("saved/*.tmp")):
                    run.kill()
                    break
                run.send_signal(signal.SIGCONT)
                time.sleep(0.003)
        newest = max(self.saved())
        result = self.cnnbench(*SAVING)
        self.assertEqual((result.stderr, max(self.saved())), ("", newest + 2))
        self.assertEqual(list(self.folder.glob("saved/*.tmp")), [])

    def test_time_and_an_interrupt_save_and_a_second_run_keeps_out(self):
        flags = [*SAVING, "--num_batches=10000000", "--save_model_secs=1", "--json=r.json"]
        write_model(self.folder / "m.json", 200, (16, 16, 3))
        with subprocess.Popen(
            [self.program, *flags], cwd=self.folder, stdout=subprocess.DEVNULL
        ) as run:
            while not self.saved() and run.poll() is None:
                time.sleep(0.05)
            errors = self.attempt(*SAVING).stderr
            run.send_signal(signal.SIGINT)
        self.assertIn("another cnnbench", errors)
        record = json.loads((self.folder / "r.json").read_text())
        self.assertFalse(record["complete"])
        self.assertEqual(max(self.saved()), len(record["step_seconds"]))

    def test_format_1_opens(self):
        shutil.copytree(TOP / "tests" / "cli" / "released" / "checkpoint", self.folder / "saved")
        record = self.json(*SAVING, "--optimizer=adam")
        self.assertEqual(record["first_step"], 2)
        unbroken = self.json(*RUN, "--optimizer=adam", "--num_batches=4")
        self.assertAlmostEqual(record["loss"][1], unbroken["loss"][3], places=4)


class OtherFiles(CheckpointTest):
    def assert_starts_afresh(self, cause, *flags):
        before = self.contents()
        result = self.cnnbench(*SAVING, "--max_ckpts_to_keep=1", "--save_model_steps=1", *flags)
        self.assertEqual(len(re.findall(f"warning: .*{cause}", result.stderr)), 2, result.stderr)
        self.assertNotIn("Starting from", result.stdout)
        self.assertLessEqual(before.items(), self.contents().items())

    def test_checkpoints_that_cannot_be_resumed_are_left_alone(self):
        (self.folder / "saved").mkdir()
        (self.folder / "saved" / "model.ckpt-5.index").write_text("x")
        self.assert_starts_afresh("TensorFlow")
        self.assert_starts_afresh("--optimizer=sgd", "--optimizer=adam")
        write_model(self.folder / "m.json", 7)
        self.assert_starts_afresh("another model")

    def test_a_newer_releases_checkpoint_of_the_same_step_is_left_alone(self):
        self.cnnbench(*SAVING)
        path = self.saved()[2]
        path.write_bytes(path.read_bytes().replace(b'checkpoint":"2"', b'checkpoint":"3"'))
        self.assert_starts_afresh("newer release")
        self.assertEqual(self.json(*SAVING)["first_step"], 2)

    def test_a_folder_that_cannot_be_written_is_refused(self):
        self.assert_refused([*SAVING, "--train_dir=m.json/saved"], "cannot make the folder")

    def test_sweep_and_speedup_ignore_the_folder(self):
        flags = [*SAVING[:2], "--num_batches=1", "--train_dir=saved"]
        self.cnnbench("sweep", *flags, "--batch_size=1", "--repeat=1", "--out=runs")
        self.cnnbench("speedup", *flags, "--baseline=none")
        self.assertFalse((self.folder / "saved").exists())


class NothingIsLost(CheckpointTest):
    def test_the_count_to_keep_holds_until_it_is_given_again(self):
        self.cnnbench(*SAVING, "--num_batches=8", "--save_model_steps=1", "--max_ckpts_to_keep=0")
        self.cnnbench(*SAVING)
        self.assertEqual(len(self.saved()), 9)
        self.cnnbench(*SAVING, "--max_ckpts_to_keep=2")
        self.cnnbench(*SAVING)
        self.assertEqual(sorted(self.saved()), [12, 14])

    def test_a_checkpoint_of_format_1_is_removed_only_on_request(self):
        shutil.copytree(TOP / "tests" / "cli" / "released" / "checkpoint", self.folder / "saved")
        self.cnnbench(*SAVING, "--optimizer=adam", "--num_batches=7", "--save_model_steps=1")
        self.assertEqual(sorted(self.saved()), [2, 5, 6, 7, 8, 9])
        self.cnnbench(*SAVING, "--optimizer=adam", "--max_ckpts_to_keep=1")
        self.assertEqual(sorted(self.saved()), [11])

    def test_a_training_on_real_data_is_not_resumed_on_noise(self):
        write_shards(self.folder / "data", "train", [[example(flat_image(9), 1)]])
        self.cnnbench(*SAVING, "--data_dir=data")
        for flags in [], ["--eval"]:
            self.assert_refused([*SAVING, *flags], "real data", "--data_dir")
        self.cnnbench(*SAVING, "--forward_only")

    def test_epochs_count_from_the_start_of_the_training(self):
        write_shards(self.folder / "data", "train", [[example(flat_image(9), 1)] * 10])
        flags = [*RUN, "--train_dir=saved", "--data_dir=data"]
        self.cnnbench(*flags, "--num_epochs=6")
        self.assertEqual(len(self.json(*flags, "--num_epochs=9")["loss"]), 6)
        self.assertIn("training is finished", self.cnnbench(*flags, "--num_epochs=9").stdout)
        self.assertEqual(self.json(*flags, "--num_epochs=9")["step_seconds"], [])
        self.assertEqual(max(self.saved()), 18)
        self.assert_refused([*RUN, "--save_model_steps=1"], "need a --train_dir")

    def test_an_evaluation_takes_the_newest_checkpoint_or_the_file_that_is_named(self):
        self.cnnbench(*SAVING, "--save_model_steps=1")
        self.saved()[2].write_bytes(self.saved()[2].read_bytes()[:-1])
        self.assert_refused([*SAVING, "--eval"], "cut short", "give its file")
        record = self.json(*SAVING, "--eval", f"--train_dir={self.saved()[1]}")
        self.assertEqual(record["first_step"], 1)

    def test_inference_says_that_its_weights_are_untrained(self):
        notes = self.json(*SAVING, "--forward_only", "--train_dir=typo")["notes"]
        self.assertRegex(" ".join(notes), "no checkpoint to use in 'typo'.* untrained")

    @not_under_wine("a limit on the size of a file")
    def test_a_save_that_fails_ends_the_run(self):
        script = 'trap "" XFSZ; ulimit -f 1; exec "$@"'
        command = ["sh", "-c", script, "sh", self.program, *SAVING]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertEqual((result.returncode, self.contents()), (2, {}), result.stderr)
        self.assertIn("ckpt-2", result.stderr)


class Evaluating(CheckpointTest):
    """Dark images are of class 1 and bright ones of class 2. Three of 23 have the wrong label."""

    def setUp(self):
        super().setUp()
        write_model(self.folder / "m.json", 6)
        records = [example(flat_image(250 * (n % 2)), 1 + n % 2) for n in range(8)]
        write_shards(self.folder / "data", "train", [records])
        self.labels = [1 + (n + (n in (0, 7, 22))) % 2 for n in range(23)]
        shards = [[example(flat_image(250 * (n % 2)), c)] for n, c in enumerate(self.labels)]
        write_shards(self.folder / "data", "validation", shards)
        self.flags = [*RUN, "--data_dir=data", "--train_dir=saved", "--init_learning_rate=0.1"]

    def test_each_image_counts_once_in_file_order(self):
        self.cnnbench(*self.flags)
        for flag in "--batch_size=1", "--batch_size=23", "--eval_batch_size=40", "--num_batches=99":
            record = self.json(*self.flags, "--eval", flag)
            self.assertEqual((record["test_accuracy"], record["test_images"]), (20 / 23, 23))
        self.cnnbench(*self.flags, "--eval", "--batch_size=25", "--dump_step=dump")
        self.assertEqual(
            list(safetensors_in(self.folder / "dump")["labels"]), [*self.labels, -1, -1]
        )
        for flag in "--num_batches=2", "--num_eval_batches=2", "--num_eval_epochs=0.4":
            record = self.json(*self.flags, "--eval", flag)
            self.assertEqual((record["test_accuracy"], record["test_images"]), (0.8, 10))
        self.assertEqual(sorted(self.saved()), [100])

    def test_it_prints_the_originals_lines(self):
        self.cnnbench(*self.flags, "--optimizer=momentum")
        text = self.cnnbench(*self.flags, "--eval", "--display_every=2").stdout
        self.assertIn("Mode:        evaluation\n", text)
        self.assertRegex(
            text,
            r"\n2\t[\d.]+ examples/sec\n4\t[\d.]+ examples/sec\n"
            r"Accuracy @ 1 = 0.8696 Accuracy @ 5 = [\d.]{6} \[23 examples\]\n",
        )
        self.assertRegex(text.splitlines()[-2], "^total images/sec")

    def test_the_named_optimisers_training_is_preferred(self):
        self.cnnbench(*self.flags)
        self.cnnbench(*self.flags, "--optimizer=adam", "--num_batches=3")
        result = self.cnnbench(*self.flags, "--eval", "--optimizer=adam")
        self.assertIn("checkpoint of step 3,", result.stdout)
        self.assertIn("adam and sgd", result.stderr)
        self.assert_refused([*self.flags, "--eval"], "--optimizer chooses")

    def test_no_usable_weights_is_an_error(self):
        self.assert_refused([*RUN, "--eval"], "--train_dir")
        self.assert_refused([*self.flags, "--eval"], "no usable weights", "no checkpoint")
        self.cnnbench(*self.flags)
        write_model(self.folder / "m.json", 7)
        self.assert_refused([*self.flags, "--eval"], "no usable weights", "another model")

    def test_evaluations_follow_their_schedule_and_change_no_step(self):
        flags = [*self.flags, "--train_dir=", "--num_batches=6"]
        losses = self.json(*flags)["loss"]
        for schedule, steps in (
            ("every_n_steps=2", ["2", "4"]),
            ("every_n_epochs=1", ["2", "4", "5"]),
            ("at_specified_steps=1,5,9", ["1", "5"]),
            ("at_specified_epochs=1.5", ["3"]),
        ):
            flag = f"--eval_during_training_{schedule}"
            text = self.cnnbench(*flags, flag).stdout
            self.assertIn("Mode:        training + evaluation\n", text)
            self.assertEqual(re.findall(r"Running evaluation at global_step (\d+)", text), steps)
            self.assertEqual(text.count("[23 examples]\nResuming training"), len(steps))
            self.assertIn("Running final evaluation at global_step 6\n", text)
            self.assertEqual(self.json(*flags, flag)["loss"], losses)

    def test_training_stops_at_an_accuracy(self):
        flags = [*self.flags, "--eval_during_training_every_n_steps=20"]
        record = self.json(*flags, "--stop_at_top_1_accuracy=0.85")
        self.assertEqual((record["complete"], len(record["loss"])), (True, 20))
        self.assertEqual(sorted(self.saved()), [20])
        self.assertEqual(len(self.json(*flags, "--stop_at_top_1_accuracy=0.9")["loss"]), 100)
        self.assert_refused([*RUN, "--stop_at_top_1_accuracy=0.5"], "needs a flag")
        self.assert_refused([*flags, "--eval"], "trains nothing")

    def test_an_interval_repeats_the_evaluation_until_an_interrupt(self):
        self.cnnbench(*self.flags)
        command = [self.program, *self.flags, "--eval", "--eval_interval_secs=1"]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True) as run:
            accuracies = (line for line in run.stdout if line.startswith("Accuracy"))
            self.assertEqual(next(accuracies), next(accuracies))
            run.send_signal(signal.SIGINT)
            run.communicate()
        self.assertEqual(run.returncode, 130)
