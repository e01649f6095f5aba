import json
import re
import resource
import signal
import subprocess
from pathlib import Path

from program import INTERRUPTS, PROGRAM, TINY, ProgramTest, not_under_wine

QUICK = ("--num_batches=2", "--num_warmup_batches=0", "--num_intra_threads=1", "--nolayers")
SWEEP = ("sweep", f"--model={TINY}", "--device=cpu", "--out=out", *QUICK)


class Sweep(ProgramTest):
    def files(self):
        return {path.name: path.read_bytes() for path in (self.folder / "out").glob("*.json")}

    def start(self, *arguments, **options):
        process = subprocess.Popen(
            [PROGRAM, *arguments], cwd=self.folder, stdout=subprocess.PIPE, text=True, **options
        )
        self.addCleanup(process.wait)
        self.addCleanup(process.stdout.close)
        self.addCleanup(process.kill)
        return process

    def test_repeats_are_interleaved_and_show_the_time_left(self):
        text = self.cnnbench(*SWEEP, "--batch_size=1, 2,2", "--repeat=2").stdout
        self.assertEqual(re.findall(r"\] tiny, batch (\d)", text), ["1", "2", "1", "2"])
        self.assertRegex(text, r"\[1/4, about \d+ s left\]")
        self.assertEqual(len(self.files()), 4)
        self.assertEqual(self.json("compare", "out", "out")["verdict"], "same")

    def test_what_does_not_fit_or_is_not_available_is_a_row(self):
        flags = ("--model=vgg16", "--batch_size=1000000", "--precision=fp32,fp16")
        rows = self.json(*SWEEP, *flags, status=1)["configurations"]
        self.assertEqual([row["runs"] for row in rows], [0, 0])
        self.assertIn("not run: fp16 is not available", rows[0]["remark"])
        self.assertIn("does not fit", rows[1]["remark"])
        self.assertEqual(len(self.files()), 2)

    def test_a_device_that_fails_is_a_row_and_exits_1(self):
        flags = ("--device=gpu:999,cpu", "--batch_size=1", "--repeat=1")
        cpu, gpu = self.json(*SWEEP, *flags, status=1)["configurations"]
        self.assertEqual((cpu["runs"], gpu["runs"]), (1, 0))
        self.assertIn("failed: ", gpu["remark"])

    @not_under_wine("a limit on the address space")
    def test_max_is_the_largest_batch_that_fits(self):
        def limit_memory():
            resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))

        flags = (*SWEEP, "--batch_size=max", "--repeat=2", "--num_batches=1", "--json=rows.json")
        self.assertEqual(self.start(*flags, preexec_fn=limit_memory).wait(), 0)
        (row,) = json.loads((self.folder / "rows.json").read_text())["configurations"]
        self.assertEqual((row["largest_batch"], row["runs"]), (True, 2))
        self.assertGreater(row["peak_memory_bytes"], 2**27)

    def test_a_killed_sweep_loses_no_finished_run_and_resumes(self):
        for ending in (signal.SIGKILL, *INTERRUPTS):
            sweep = self.start(*SWEEP, "--batch_size=1", "--repeat=1000")
            finished = next(line for line in sweep.stdout if line.startswith("["))
            sweep.send_signal(ending)
            sweep.communicate()
            self.assertIn(sweep.returncode, (-signal.SIGKILL, 128 + ending))
            kept = self.files()
            self.assertGreaterEqual(len(kept), int(re.match(r"\[(\d+)", finished)[1]))
        text = self.cnnbench(*SWEEP, "--batch_size=1", f"--repeat={len(kept) + 1}").stdout
        self.assertEqual(text.count(" images/sec"), 1)
        self.assertLess(kept.items(), self.files().items())

    def test_a_damaged_record_is_set_aside_and_run_again(self):
        self.cnnbench(*SWEEP, "--repeat=1")
        (name,) = self.files()
        (self.folder / "out" / name).write_text("{")
        self.assertIn(name, self.cnnbench(*SWEEP, "--repeat=1").stdout)
        self.assertTrue(json.loads(self.files()[name])["complete"])
        self.assertEqual((self.folder / "out" / f"{name}.unreadable").read_text(), "{")

    def test_a_failure_to_open_the_device_goes_once_it_runs(self):
        (self.folder / "out").mkdir()
        (self.folder / "out" / "tiny_b32_default_cpu_run1.json").write_text("{}")
        self.cnnbench(*SWEEP, "--repeat=1")
        self.assertEqual(list(self.files()), ["tiny_b32_fp32_cpu_run1.json"])

    def test_a_folder_is_not_resumed_with_other_flags_or_another_model(self):
        self.cnnbench(*SWEEP, "--repeat=1")
        self.assert_refused([*SWEEP, "--num_batches=3"], "--num_batches=2", "another --out")
        wider = Path(TINY).read_text().replace('"kernel": 3, "padding"', '"kernel": 5, "padding"')
        (self.folder / "wider.json").write_text(wider)
        self.assert_refused([*SWEEP, "--model=wider.json"], "parameters 1,034 against")

    def test_with_no_lists_it_runs_the_standard_suite(self):
        flags = ("--device=gpu:999", "--out=out")
        rows = self.json("sweep", *flags, status=1)["configurations"]
        self.assertEqual(
            [(row["model"], row["batch_size"], row["precision"]) for row in rows],
            [
                (model, batch, precision)
                for model in ("alexnet", "inception3", "resnet50", "vgg16")
                for batch in (8, 32)
                for precision in ("fp16", "fp32")
            ],
        )

    def test_mistakes_are_refused_before_any_run(self):
        for flag, phrase in [
            ("--model=resnet50,resnet5O", "Did you mean 'resnet50'"),
            ("--batch_size=8,,16", "empty item"),
            ("--batch_size=8,lots", "'lots'"),
            ("--precision=fp32,fp8", "'fp8'"),
            ("--device=cpu,tpu", "'tpu'"),
        ]:
            self.assert_refused([*SWEEP, flag], phrase)
        self.assert_refused(["sweep"], "--out=FOLDER")
        self.assertFalse((self.folder / "out").exists())
