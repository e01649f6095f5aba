import json
import math
import os
import re
import resource
import signal
import statistics
import struct
import subprocess
import threading

from program import INTERRUPTS, PROGRAM, TINY, ProgramTest, not_under_wine

CPU = ["--device=cpu", "--num_intra_threads=1"]
SMALL = [*CPU, f"--model={TINY}", "--batch_size=2", "--num_warmup_batches=1"]
SHORT = [*SMALL, "--num_batches=2"]
STEP_LINE = r"(?m)^(\d+)\timages/sec: (\S+) \+/- (\S+) \(jitter = (\S+)\)\t(\d+\.\d{3})$"


class Text(ProgramTest):
    def test_the_lines_that_scripts_read_are_those_of_tf_cnn_benchmarks(self):
        text = self.cnnbench(*SMALL, "--num_batches=25").stdout
        lines = text.splitlines()
        for line in (
            "Model:       tiny",
            "Dataset:     custom (synthetic)",
            "Mode:        training",
            "Batch size:  2 global",
            "             2 per device",
            "Num batches: 25",
            "Devices:     ['/cpu:0']",
            "Optimizer:   sgd",
            "Running warm up",
            "Done warm up",
            "Step\tImg/sec\ttotal_loss",
        ):
            self.assertIn(line, lines)
        self.assertEqual([step[0] for step in re.findall(STEP_LINE, text)], ["1", "10", "20"])
        self.assertRegex(text, r"\n-{64}\ntotal images/sec: \d+\.\d\d\n-{64}\n")
        self.assertRegex(text, r"\nStep time: .* p99 ")
        self.assertEqual(text.count("total images/sec:"), 1)
        self.assertRegex(text, r"TFLOP/s\nPeak memory: \d")

    def test_step_lines_follow_the_formulas_over_the_recorded_times(self):
        result = self.cnnbench(*SMALL, "--num_batches=12", "--display_every=1", "--json=-")
        record = json.loads(result.stdout)
        steps = re.findall(STEP_LINE, result.stderr)
        self.assertEqual(len(steps), 12)
        for count, (_, *printed, loss) in enumerate(steps, 1):
            seconds = record["step_seconds"][:count]
            speeds = [2 / s for s in seconds]
            middle = statistics.median(speeds)
            wanted = (
                2 / statistics.mean(seconds),
                statistics.pstdev(speeds) / math.sqrt(count),
                1.4826 * statistics.median(abs(speed - middle) for speed in speeds),
            )
            for shown, value in zip(printed, wanted, strict=True):
                self.assertAlmostEqual(float(shown), value, delta=0.0501)
            self.assertEqual(loss, f"{record['loss'][count - 1]:.3f}")
        self.assertLessEqual(record["images_per_sec"], wanted[0])
        self.assertIn(f"total images/sec: {record['images_per_sec']:.2f}", result.stderr)

    def test_forward_only_prints_accuracy_and_learns_nothing(self):
        result = self.cnnbench(*SHORT, "--forward_only", "--json=-")
        self.assertIn("total_loss\ttop_1_accuracy\ttop_5_accuracy\n", result.stderr)
        self.assertRegex(result.stderr, r"\)\t0\.000\t[01]\.\d{3}\t[01]\.\d{3}\n")
        self.assertEqual(len(set(json.loads(result.stdout)["loss"])), 1)

    def test_check_passes_and_plan_counts_what_a_run_does(self):
        job = [*CPU, f"--model={TINY}", "--batch_size=2"]
        self.assertRegex(self.cnnbench("check", *job).stdout, r"\nPASS: \d+ tensors agree")
        self.assertEqual(self.json("check", *job)["verdict"], "pass")
        plan = self.json("plan", *job)
        self.assertEqual(plan["flops"], self.json(*SHORT)["step_flops"])
        self.assertIn("statistics+normalize+relu", [row["steps"] for row in plan["operations"]])


class Record(ProgramTest):
    def test_it_has_the_documented_keys(self):
        record = self.json(*SHORT, "--layers")
        for part, keys in (
            (record, "format complete images_per_sec step_flops setup_seconds warmup_seconds"),
            (record, "peak_memory_bytes notes step_seconds loss layers"),
            (record["config"], "model data_name batch_size num_batches num_warmup_batches"),
            (record["config"], "num_epochs forward_only precision arithmetic data_format"),
            (record["config"], "optimizer init_learning_rate weight_decay num_intra_threads"),
            (record["device"], "kind name index memory_bytes instruction_set"),
            (record["environment"], "cnnbench host_cpu operating_system date libraries"),
            (record["model"], "parameters forward_macs"),
            (record["layers"][0], "name type forward_seconds backward_seconds flops bytes engines"),
        ):
            self.assertLessEqual(set(keys.split()), set(part))
        self.assertEqual((record["format"], record["complete"]), (1, True))
        self.assertEqual((len(record["step_seconds"]), len(record["loss"])), (2, 2))

    def test_on_a_cpu_the_layers_and_the_update_divide_the_timed_steps_among_them(self):
        record = self.json(*SMALL, "--num_batches=7", "--layers")
        rows = record["layers"]
        self.assertEqual(rows[-1]["name"], "update")
        total = sum(row["forward_seconds"] + row["backward_seconds"] for row in rows)
        self.assertAlmostEqual(total / statistics.mean(record["step_seconds"]), 1, places=6)
        self.assertEqual(sum(row["flops"] for row in rows), record["step_flops"])

    def test_losses_fall_and_depend_on_the_seed_but_not_on_the_device(self):
        flags = [*SMALL, "--num_batches=4"]
        losses = self.json(*flags)["loss"]
        self.assertEqual(losses, sorted(set(losses), reverse=True))
        self.assertEqual(self.json(*flags)["loss"], losses)
        self.assertNotEqual(self.json(*flags, "--tf_random_seed=5")["loss"], losses)
        exact = self.json(*flags, "--device=reference")["loss"]
        for ours, reference in zip(losses, exact, strict=True):
            self.assertAlmostEqual(ours, reference, places=4)

    def test_a_loss_that_is_not_finite_gives_no_result(self):
        wild = ["--num_batches=50", "--init_learning_rate=1e6", "--json=out.json"]
        result = self.cnnbench(*SMALL, *wild, status=1)
        self.assertRegex(result.stderr, r"the loss is (NaN|infinite) at timed step \d")
        self.assertNotIn("total images/sec", result.stdout)
        record = json.loads((self.folder / "out.json").read_text())
        self.assertEqual((record["complete"], record["images_per_sec"]), (False, 0))

    def test_an_interrupt_keeps_what_was_measured(self):
        flags = [*SMALL, "--num_batches=10000000", "--layers", "--json=out.json"]
        for number in INTERRUPTS:
            with subprocess.Popen(
                [PROGRAM, *flags], cwd=self.folder, stdout=subprocess.PIPE, text=True
            ) as process:
                next(line for line in process.stdout if line.startswith("10\t"))
                process.send_signal(number)
                rest = process.stdout.read()
            self.assertEqual(process.returncode, 128 + number)
            record = json.loads((self.folder / "out.json").read_text())
            self.assertFalse(record["complete"])
            self.assertGreaterEqual(len(record["loss"]), 10)
            self.assertTrue(record["layers"])
            self.assertIn(f"Interrupted after {len(record['loss'])} of 10000000", rest)


class Files(ProgramTest):
    def test_a_dump_holds_the_first_step_whatever_the_warm_up(self):
        flags = [*SHORT, "--weight_decay=0"]
        record = self.json(*flags, "--num_warmup_batches=0", "--dump_step=cold")
        self.cnnbench(*flags, "--num_warmup_batches=3", "--dump_step=warm")
        content = (self.folder / "cold").read_bytes()
        self.assertEqual(content, (self.folder / "warm").read_bytes())
        start = 8 + int.from_bytes(content[:8], "little")
        header = json.loads(content[8:start])
        self.assertEqual(header["input"]["shape"], [2, 32, 32, 3])
        self.assertEqual(header["updated.c2.weight"]["shape"], [16, 1, 3, 8])
        (loss,) = struct.unpack_from("<f", content, start + header["loss"]["data_offsets"][0])
        self.assertEqual(loss, record["loss"][0])

    @not_under_wine("Unix links")
    def test_a_link_is_followed_and_no_temporary_file_is_left(self):
        (self.folder / "real").write_text("old")
        (self.folder / "link").symlink_to("real")
        self.cnnbench(*SHORT, "--json=link")
        self.assertTrue(json.loads((self.folder / "real").read_text())["complete"])
        self.assertEqual(sorted(os.listdir(self.folder)), ["link", "real"])

    @not_under_wine("Unix links")
    def test_a_link_to_a_file_that_is_not_there_yet_stays_a_link(self):
        (self.folder / "link").symlink_to("real")
        self.cnnbench(*SHORT, "--json=link")
        self.assertTrue(json.loads((self.folder / "real").read_text())["complete"])

    def test_the_longest_name_can_be_written(self):
        self.cnnbench(*SHORT, "--json=" + "n" * 255)
        self.assertEqual(os.listdir(self.folder), ["n" * 255])
        self.assert_refused([*SHORT, "--json=" + "n" * 256], "cannot write", "too long")

    @not_under_wine("Unix permissions")
    def test_a_replaced_file_keeps_its_permissions(self):
        (self.folder / "private").touch(mode=0o600)
        self.cnnbench(*SHORT, "--json=private")
        self.assertEqual((self.folder / "private").stat().st_mode & 0o777, 0o600)

    @not_under_wine("a FIFO")
    def test_a_pipe_is_written_directly(self):
        pipe = self.folder / "pipe"
        os.mkfifo(pipe)
        received = []
        reader = threading.Thread(target=lambda: received.append(pipe.read_text()), daemon=True)
        reader.start()
        self.cnnbench(*SHORT, "--json=pipe")
        reader.join()
        self.assertTrue(json.loads(received[0])["complete"])

    @not_under_wine("/dev/stdout")
    def test_dev_stdout_adds_to_a_log_and_does_not_replace_it(self):
        with (self.folder / "log").open("w") as log:
            subprocess.run([PROGRAM, *SHORT, "--json=/dev/stdout"], stdout=log, check=True)
        self.assertRegex((self.folder / "log").read_text(), r'(?s)total images/sec.*"complete"')

    def test_a_write_that_fails_halfway_leaves_the_old_file(self):
        def limit_file_size():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

        (self.folder / "out").write_text("old")
        result = subprocess.run(
            [PROGRAM, *SHORT, "--json=out"],
            cwd=self.folder,
            preexec_fn=limit_file_size,
            capture_output=True,
            text=True,
        )
        self.assertEqual(result.returncode, 2)
        self.assertIn("cannot write 'out'", result.stderr)
        self.assertIn("total images/sec", result.stdout)
        self.assertEqual((self.folder / "out").read_text(), "old")
        self.assertEqual(os.listdir(self.folder), ["out"])


class BadInput(ProgramTest):
    def test_an_unknown_model_or_flag_suggests_the_nearest(self):
        self.assert_refused(["--model=resnte50"], "Did you mean 'resnet50'?")
        self.assert_refused(["--bach_size=8"], "batch_size")
        self.assert_refused(["--device=cpo"], "Did you mean 'cpu'?")

    def test_a_zero_negative_or_absurd_count_is_refused(self):
        for flag, values in (
            ("num_batches", ["0", "-1", "1e99", "99999999999999999999", "2.5", "ten"]),
            ("display_every", ["0"]),
            ("num_warmup_batches", ["-1"]),
            ("batch_size", ["-8", "1000000000"]),
            ("num_intra_threads", ["-1", "100000"]),
            ("init_learning_rate", ["-1", "nan", "inf"]),
        ):
            for value in values:
                self.assert_refused([f"--{flag}={value}"], f"--{flag} must be", f"'{value}'")

    def test_an_unwritable_path_is_refused_before_any_work(self):
        for flag in ("json", "dump_step"):
            self.assert_refused([*SHORT, f"--{flag}=absent/out"], "cannot write 'absent/out'")
            self.assert_refused([*SHORT, f"--{flag}=."], "folder")
        self.assert_refused([*SHORT, "--json=out", "--dump_step=./out"], "both name")

    def test_a_precision_that_the_cpu_lacks_is_refused(self):
        self.environment["ONEDNN_MAX_CPU_ISA"] = "AVX2"
        for flag in ("--precision=tf32", "--use_fp16", "--precision=bf16"):
            self.assert_refused([*SHORT, flag], "not available on this CPU")
