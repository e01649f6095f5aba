import json
import re
import shutil
from pathlib import Path

from program import TINY, ProgramTest

# What tf_cnn_benchmarks printed for a run on a CPU.
LOG = (Path(__file__).parents[1] / "logs" / "tf_resnet50_cpu.log").read_text()


COMMAND = "$ python tf_cnn_benchmarks.py --model=resnet50 --batch_size=32"
OOM = "tensorflow.python.framework.errors_impl.ResourceExhaustedError: OOM when allocating tensor\n"
RANKS = [f"horovod/gpu:{rank}" for rank in range(4)]
WORKER = ["/job:worker/replica:0/task:0/gpu:0"]


def card(name, index=0):
    return (
        f"Created device (/device:GPU:{index}) -> (device: {index}, name: {name}, pci bus id: 0)\n"
    )


def header(batch=32, each=None, devices=("/gpu:0",), model="resnet50", mode="training"):
    """The shape is the original's, and the figures in this file are invented."""
    return (
        f"TensorFlow:  1.15\nModel:       {model}\nDataset:     imagenet (synthetic)\n"
        f"Mode:        {mode}\nBatch size:  {batch} global\n        {each or batch} per device\n"
        f"Num batches: 20\nDevices:     {list(devices)}\nOptimizer:   sgd\n==========\n"
    )


def steps(speed, ranks=1):
    lines = [
        f"{step}\timages/sec: {speed:.1f} +/- 0.1 (jitter = 0.4)\t7.5\n" for step in (1, 10, 20)
    ]
    return "Step\tImg/sec\ttotal_loss\n" + "".join(line * ranks for line in lines)


def total(speed):
    return f"{'-' * 64}\ntotal images/sec: {speed:.2f}\n{'-' * 64}\n"


def whole(speed, *sizes, **details):
    return header(*sizes, **details) + steps(speed) + total(speed)


class LogTest(ProgramTest):
    def rows(self, text, encoding="utf-8"):
        (self.folder / "run.log").write_bytes(text.encode(encoding))
        return self.json("report", "run.log")["configurations"]

    def assert_row(self, text, remark="", **wanted):
        (row,) = self.rows(text)
        self.assertEqual({key: row[key] for key in wanted}, wanted)
        self.assertIn(remark, row["remark"])
        self.assertEqual(bool(remark), bool(row["remark"]), row["remark"])

    def compare(self, base, new, status=0):
        """Each side is a list of logs."""
        for side, texts in (("base", base), ("new", new)):
            shutil.rmtree(self.folder / side, ignore_errors=True)
            (self.folder / side).mkdir()
            for number, text in enumerate(texts):
                (self.folder / side / f"{number}.log").write_text(text)
        return self.json("compare", "base", "new", status=status)


class Logs(LogTest):
    def test_a_log_reads_alike_however_it_was_captured(self):
        lines = LOG.splitlines(keepends=True)
        chatter = "2019-03-01 10:00:01.5: I tensorflow/core/util.cc:9] Mode: forward, loaded: 3\n"
        forms = {
            "chatter": chatter + LOG.replace("Done warm up\n", chatter),
            "timestamps": "".join(f"[2019-03-01 10:00:{i:02}] {x}" for i, x in enumerate(lines)),
            "absl": "".join(f"I0301 10:00:00.1 14 cnn_util.py:38] {line}" for line in lines),
            "mpirun": "".join(f"[1,{rank}]<stdout>:{x}" for x in lines for rank in (1, 0)),
            "slurm": "".join(f"{rank}: {line}" for line in lines for rank in (0, 1)),
            "untagged ranks": "".join(line * 2 for line in lines),
            "numbered": "".join(f"{i + 1}: {line}" for i, line in enumerate(lines)),
            "spaces": LOG.expandtabs(),
            "colours": "".join(f"\033[32m{line[:-1]}\033[0m\n" for line in lines),
            "crlf": LOG.replace("\n", "\r\n"),
        }
        clean = self.rows(LOG)
        self.assertEqual(
            [(row["model"], row["batch_size"], row["images_per_sec"]) for row in clean],
            [("resnet50_v1.5", 8, 3.0)],
        )
        for name, text in forms.items():
            with self.subTest(name):
                self.assertEqual(self.rows(text), clean)
        self.assertEqual(self.rows(LOG, "utf-16"), clean)

    def test_several_runs_in_a_file_are_repeats_or_rows(self):
        crashed = LOG[: LOG.index("Done warm up")].replace("8 global", "256 global")
        rows = self.rows(LOG + crashed + LOG.replace("3.00", "3.10"))
        self.assertEqual([(row["batch_size"], row["runs"]) for row in rows], [(8, 2), (256, 0)])
        self.assertEqual(rows[0]["most_images_per_sec"], 3.1)

    def test_a_number_that_was_cut_off_is_not_taken_for_the_total(self):
        whole = LOG.replace("sec: 3.0", "sec: 312.0")
        (self.folder / "whole.log").write_text(whole)
        (self.folder / "cut.log").write_text(whole[: whole.rindex("2.00")])
        row = self.json("compare", "cut.log", "whole.log")["configurations"][0]
        self.assertEqual(row["base"]["images_per_sec"], 312)
        self.assertIn("Base: cut short after 10 of 10 timed steps", row["notes"])

    def test_the_card_comes_from_tensorflows_chatter(self):
        made = "I Created device (device: 0, name: Tesla P40, pci bus id: 0000:03:00.0)\n"
        self.assertEqual(self.rows(made + LOG.replace("/cpu", "/gpu"))[0]["device"], "Tesla P40")
        two = made + LOG.replace("'/cpu:0'", "'/gpu:0', '/gpu:1'")
        self.assertEqual(self.rows(two)[0]["device"], "2 x Tesla P40")

    def test_our_own_output_is_a_log_of_the_same_work_as_its_record(self):
        text = self.cnnbench(f"--model={TINY}", "--num_batches=3", "--json=run.json").stdout
        (self.folder / "run.log").write_text(text)
        row = self.json("compare", "run.log", "run.json")["configurations"][0]
        self.assertAlmostEqual(row["ratio"], 1, places=2)

    def test_a_loss_that_is_not_finite_is_a_remark_in_the_original_and_a_failure_in_ours(self):
        for loss in ("nan", "inf"):
            text = re.sub(r"\)\t[0-9.]+", f")\t{loss}", LOG)
            self.assert_row(text, "not finite", images_per_sec=3)
            ours = "cnnbench:    0.1.0\n" + text[text.index("Model:") :]
            self.assert_row(ours, "the loss is not finite at step 1", runs=0)

    def test_other_text_and_endless_logs_are_refused(self):
        (self.folder / "notes.txt").write_text("Model: a Ford\n")
        self.assert_refused(["report", "notes.txt"], "notes.txt", "neither a record nor")
        (self.folder / "long.log").write_text(LOG.replace("\n10\t", "\n99999999999\t"))
        self.assert_refused(["report", "long.log"], "more than 20,000,000 steps")


class Crashes(LogTest):
    def test_any_new_run_that_died_fails(self):
        for dead in (
            header() + steps(300) + "Segmentation fault (core dumped)\n",
            header() + steps(300),
            (header() + OOM) * 4 + whole(300),
            header() * 4 + whole(300),
            "Traceback (most recent call last):\nImportError: libcudnn.so.7\n",
            whole(300) + "Traceback (most recent call last):\nImportError: libcudnn.so.7\n",
            f"{whole(300)}{COMMAND}\nIllegal instruction\n",
            header(128, 32, RANKS) + "Running warm up\n" + whole(75, 128, 32, RANKS),
            f"{COMMAND}\n{OOM}",
            OOM,
            "".join(f"0: {line}" for line in (header() + steps(300)).splitlines(True))
            + "1: Traceback (most recent call last):\n0: total images/sec: 300.00\n",
            "cnnbench: the driver does not find the GPU\n",
        ):
            result = self.compare([whole(300)] * 5, [whole(301), dead], status=1)
            self.assertEqual(result["verdict"], "failed", dead)

    def test_mostly_empty_files_are_runs_that_died(self):
        self.compare([whole(300)] * 5, [whole(301), "", "", "", ""], status=1)

    def test_slower_runs_that_name_no_card_are_judged_too(self):
        good = card("A") + whole(300)
        self.compare([good] * 5, [good, *[whole(150)] * 4], status=1)

    def test_a_traceback_in_pythons_clean_up_is_no_failure(self):
        ending = "Exception ignored in: <function __del__>\nTraceback (most recent call last):\n"
        self.compare([whole(300)], [whole(301) + ending])

    def test_a_lack_of_memory_is_named_with_its_card(self):
        text = card("Card A") + header() + "Traceback (most recent call last):\n" + OOM
        self.assert_row(text, "out of memory", device="Card A", runs=0)

    def test_an_error_that_the_run_survives_is_none(self):
        self.assert_row(header() + OOM + steps(300) + total(300), images_per_sec=300)

    def test_our_own_interrupted_run_is_unfinished_though_it_has_a_total(self):
        text = (
            header() + steps(300) + "Note: Interrupted after 20 of 99 timed steps.\n" + total(300)
        )
        self.assert_row(text, "cut short", runs=0)


class SeveralDevices(LogTest):
    def test_horovods_step_lines_are_those_of_one_rank(self):
        cut_short = header(256, 64, RANKS) * 4 + steps(150, ranks=4)
        (row,) = self.compare([cut_short], [cut_short + total(600) * 4])["configurations"]
        self.assertEqual((row["base"]["images_per_sec"], row["ratio"]), (600, 1))
        self.compare([cut_short], [whole(390, 256, 64, RANKS)], status=1)

    def test_a_parameter_servers_workers_are_counted(self):
        text = header(128, 32, WORKER) + steps(100) + total(398)
        self.assert_row(text, num_devices=4, batch_size_per_device=32, images_per_sec=398)

    def test_a_count_that_is_inferred_or_unknown_is_remarked_on(self):
        start = header(16, 16, WORKER) + steps(7)
        remark = "7.0 for each worker and 28.1 for the cluster"
        self.assert_row(start + total(28.1), remark, num_devices=4, batch_size_per_device=16)
        self.assert_row(start, "how many workers")
        self.assert_row(whole(150, 256, 64, RANKS), "taken for that of all 4", images_per_sec=150)

    def test_a_parameter_servers_own_log_is_no_run(self):
        job = [
            header(128, 32, WORKER) + "Running parameter server 0\n",
            whole(100, 128, 32, WORKER),
        ]
        self.assertEqual(self.compare(job, job)["verdict"], "same")

    def test_like_counts_pair_first(self):
        two = (64, 32, ["/gpu:0", "/gpu:1"])
        base = [card("A") + whole(380, *two), card("A") + whole(200, 64)]
        new = [card("B") + whole(300, 64), card("B") + whole(570, *two)]
        rows = self.compare(base, new)["configurations"]
        self.assertEqual([row["ratio"] for row in rows], [1.5, 1.5])

    def test_the_card_is_the_one_that_ran(self):
        cards = card("Fast") + card("Slow", 1)
        self.assert_row(cards + whole(300), device="Fast")
        self.assert_row(cards + whole(300, devices=["/gpu:1"]), device="Slow")


class WhatALogLeavesOpen(LogTest):
    def test_the_command_tells_precisions_apart_and_nothing_else_is_a_warning(self):
        text = f"{COMMAND} \\\n  --use_fp16\n{whole(750)}{COMMAND} --use_fp16=False\n{whole(300)}"
        found = [(row["precision"], row["images_per_sec"]) for row in self.rows(text)]
        self.assertEqual(found, [("fp16", 750), ("fp32", 300)])
        self.assert_row(whole(750) + whole(300), "may mix fp32 and fp16", runs=2)
        ranks = header(128, 32, RANKS) * 4 + steps(100, 4) + total(400)
        self.assert_row(f"{COMMAND} --use_fp16; done\n{ranks * 2}", precision="fp16", runs=2)
        self.assert_row(f"{COMMAND} $MORE\n{whole(300)}", precision="")

    def test_a_log_with_no_header_is_read_by_its_command(self):
        text = steps(88.4) + total(88.35)
        wanted = {"model": "resnet50", "batch_size": 32, "images_per_sec": 88.35}
        self.assert_row(f"{COMMAND}\n{text}", "no header", **wanted)
        (self.folder / "bare.log").write_text(text)
        self.assert_refused(["report", "bare.log"], "neither a header nor a command")

    def test_our_own_notes_of_a_disturbed_run_are_kept(self):
        note = "Note: The CPU was contended: our threads waited for a core 50% of the time.\n"
        self.assert_row(header() + steps(3) + note + total(3), "contended")

    def test_evaluation(self):
        text = header(mode="training + evaluation") + steps(300) + "Done with training\n"
        self.assert_row(text, "no total", images_per_sec=300, forward_only=False)
        text = header(mode="evaluation") + "10\t900.0 examples/sec\n" + total(910)
        self.assert_row(text, "an evaluation", images_per_sec=910, forward_only=True)

    def test_every_printed_name_is_that_of_its_flag(self):
        for printed, flag in (
            ("lenet5", "lenet"),
            ("official_resnet_18_v1", "official_resnet18"),
            ("official_resnet_50_v2", "official_resnet50_v2"),
        ):
            self.assert_row(whole(1, 2, devices=["/cpu:0"], model=printed), model=flag)
        self.rows(whole(0.1, 2, devices=["/cpu:0"], model="lenet5"))
        self.cnnbench("--model=lenet", "--batch_size=2", "--num_batches=2", "--baseline=run.log")

    def test_another_programs_log_is_named(self):
        (self.folder / "h.log").write_text(
            "Model: resnet50\nBatch size: 16\nImg/sec per GPU: 70.1\n"
        )
        self.assert_refused(["report", "h.log"], "Horovod's synthetic benchmark")


class Files(LogTest):
    RUN = (f"--model={TINY}", "--device=cpu", "--batch_size=2", "--num_batches=10")

    def test_logs_need_no_extension_and_other_such_files_are_no_fault(self):
        (self.folder / "runs" / "throughput").mkdir(parents=True)
        for name, text in {
            "throughput/1": whole(210),
            "job.o77": whole(210),
            "README": "hi",
        }.items():
            (self.folder / "runs" / name).write_text(text)
        result = self.cnnbench("report", "runs", "--json=-")
        (row,) = json.loads(result.stdout)["configurations"]
        self.assertEqual((row["runs"], row["images_per_sec"], result.stderr), (2, 210, ""))

    def test_the_originals_benchmark_log_dir_is_read(self):
        parameters = [{"name": "batch_size", "long_value": 16}]
        parameters += [{"name": "devices", "string_value": "['/gpu:0']"}]
        info = {"model_name": "vgg16", "run_parameters": parameters}
        info["machine_config"] = {"gpu_info": {"model": "Card A", "count": 1}}
        metric = {"name": "average_examples_per_sec", "value": 81.25, "global_step": 10}
        (self.folder / "benchmark_run.log").write_text(json.dumps(info))
        (self.folder / "metric.log").write_text(json.dumps(metric) + "\n")
        (row,) = self.json("report", ".")["configurations"]
        found = [row[key] for key in ("model", "batch_size", "device", "images_per_sec", "runs")]
        self.assertEqual(found, ["vgg16", 16, "Card A", 81.25, 1])

    def test_a_run_that_left_all_three_forms_is_one_run(self):
        flags = ["--benchmark_log_dir=out/logs", "--benchmark_test_id=7", "--json=run.json"]
        self.cnnbench(*self.RUN, *flags)
        (self.folder / "run.log").write_text(self.cnnbench(*self.RUN, *flags).stdout)
        speed = json.loads((self.folder / "run.json").read_text())["images_per_sec"]
        logs = self.folder / "out" / "logs"
        self.assertEqual(json.loads((logs / "benchmark_run.log").read_text())["test_id"], "7")
        metrics = [json.loads(line) for line in (logs / "metric.log").read_text().splitlines()]
        self.assertEqual([each["global_step"] for each in metrics], [1, 10, 10] * 2)
        for path in (".", logs):
            (row,) = self.json("report", path)["configurations"]
            self.assertEqual(row["runs"], 1)
            self.assertAlmostEqual(row["images_per_sec"], speed, places=4)
        self.assertIn("holds 2 runs", row["remark"])

    def test_a_log_dir_that_cannot_be_written_is_refused(self):
        (self.folder / "file").touch()
        self.assert_refused([*self.RUN, "--benchmark_log_dir=file/logs"], "cannot write")

    def test_report_reads_verdicts_and_speedup_files(self):
        samples = (Path(__file__).parents[1] / "released") / "49f8d92"
        (row,) = self.json("report", samples / "verdict.json")["configurations"]
        self.assertEqual((row["model"], row["batch_size"], row["precision"]), ("sample", 2, "fp32"))
        self.assertIn("PASS", row["remark"])
        rows = self.json("report", samples / "speedup.json")["configurations"]
        self.assertEqual([row["precision"] for row in rows], ["fp32", "fp64"])

    def test_public_parsers_find_our_total(self):
        """Some take the last line but one, and others every line with these words."""
        lines = self.cnnbench(*self.RUN, "--device=auto", "--layers").stdout.splitlines()
        self.assertRegex(lines[-2], r"^total images/sec: \d+\.\d\d$")
        self.rows(whole(0.1, 2, devices=["/cpu:0"], model="trivial"))
        lines += self.cnnbench("--batch_size=2", "--baseline=run.log").stdout.splitlines()
        for line in lines:
            self.assertRegex(line.lower(), r"^(\d+\t|total )images/sec: |^(?!.*images/sec)")

    def test_undefok_excuses_only_the_flags_that_it_names(self):
        self.cnnbench(*self.RUN, "--foo=1", "--nobar", "--undefok=foo,bar")
        self.assert_refused([*self.RUN, "--undefok=foo", "--baz"], "unknown flag '--baz'")
