"""What worked with a released version still works. released/record.py made the samples."""

import json
import re
import shutil
import struct
from pathlib import Path

from cards import require_module
from program import UNDER_WINE, ProgramTest
from released.record import CPU, command, take_written_keys

RELEASED = Path(__file__).parents[1] / "released"


def form(line):
    """The line with each number replaced by a pattern of its decimal places."""
    return re.sub(r"\d+(\.\d+)?", lambda number: "N" + re.sub(r"\d", "d", number[1] or ""), line)


def read_dump(path):
    """The metadata, and each tensor's type, shape and values."""
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    metadata = header.pop("__metadata__")
    tensors = {}
    for name, tensor in header.items():
        data = content[start:][slice(*tensor["data_offsets"])]
        values = struct.unpack(f"<{len(data) // 4}{tensor['dtype'][0].lower()}", data)
        tensors[name] = tensor["dtype"], tensor["shape"], values
    return metadata, tensors


class ReleasedTest(ProgramTest):
    """Each test's folder starts as a copy of the samples."""

    release = "49f8d92"

    def stored(self, name):
        return json.loads((self.samples / name).read_text())

    def setUp(self):
        super().setUp()
        self.samples = RELEASED / self.release
        self.manifest = self.stored("manifest.json")
        shutil.copytree(self.samples, self.folder, dirs_exist_ok=True)

    def run_line(self, line, status=0):
        if UNDER_WINE and line.startswith("cnnbench-micro"):
            self.skipTest("Windows has no cnnbench-micro")
        self.program, *arguments = command(line)
        return self.cnnbench(*arguments, status=status)

    def json_of(self, line):
        return json.loads(self.run_line(f"{line} --json=-").stdout)


class CommandLines(ReleasedTest):
    def test_every_flag_and_choice_of_every_command_is_accepted(self):
        self.assertEqual(len(self.manifest["flags"]), 12)
        for line in self.manifest["flags"]:
            with self.subTest(line.split(" --")[0]):
                # Every command that takes a model takes tf_cnn_benchmarks' flags too.
                hidden = self.manifest["tf_flags"] if " --model=" in line else ""
                self.run_line(f"{line} {hidden} -h --helpshort --helpfull --help")
                # This shows that --help does not let just any flag pass.
                self.run_line(f"{line} --no_such_flag --help", status=2)

    def test_every_command_prints_the_version_and_the_generated_files(self):
        (self.folder / "flags").write_text("--generate=zsh")
        for line in self.manifest["flags"]:
            start = line.split(" --")[0]
            with self.subTest(start):
                self.assertRegex(self.run_line(f"{start} --version").stdout, r"^cnnbench \d+\.\d+")
                self.assertRegex(self.run_line(f"{start} --flagfile=flags").stdout, "^#compdef")

    def test_exit_statuses_and_the_keys_of_json_and_csv_stay(self):
        self.assertEqual({case["status"] for case in self.manifest["cases"]}, {0, 1, 2, 3, 4})
        for case in self.manifest["cases"]:
            with self.subTest(case["line"]):
                if "--card" in case["line"]:
                    require_module(12)
                self.run_line(case["line"], status=case["status"])
                # The members of `kinds` are named after the fused ops that a model happens to have.
                wanted, written = (
                    {re.sub(r"(?<=\.kinds\.)[^.]+", "*", key) for key in keys}
                    for keys in (case["keys"].split(), take_written_keys(self.folder))
                )
                missing = wanted - written
                self.assertEqual(missing, set())

    def test_the_header_the_step_lines_and_the_total_keep_their_form(self):
        def forms(log):
            lines = [line for line in log.splitlines() if not line.startswith("Note: ")]
            varying = r"^(cnnbench|Processor|Throughput|Peak memory):( +).*"
            return [form(re.sub(varying, r"\1:\2", line)) for line in lines]

        released = forms((self.samples / "run.log").read_text())
        now = forms(self.run_line(self.manifest["run"]).stdout)
        self.assertEqual([line for line in now if line in released], released)
        self.assertEqual(now[-2], "total images/sec: N.dd")


class Files(ReleasedTest):
    def test_a_record_and_a_log_give_their_speed(self):
        for name in "record.json", "run.log":
            with self.subTest(name):
                (row,) = self.json_of(f"cnnbench report {name}")["configurations"]
                self.assertEqual((row["model"], row["batch_size"]), ("sample", 2))
                speed = self.stored("record.json")["images_per_sec"]
                self.assertAlmostEqual(row["images_per_sec"], speed, delta=0.01)

    def test_a_record_is_a_baseline_for_a_new_run(self):
        # The verdict, and so the exit status, depends on this machine's speed.
        result = self.attempt(*command(self.manifest["run"])[1:], "--baseline=record.json")
        speed = self.stored("record.json")["images_per_sec"]
        self.assertRegex(result.stdout, rf"sample, batch 2 .*{int(speed)}", result.stderr)

    def test_a_model_file_trains_to_the_same_losses(self):
        released, now = self.stored("record.json"), self.json_of(self.manifest["run"])
        self.assertEqual(now["model"] | released["model"], now["model"])
        for loss, wanted in zip(now["loss"], released["loss"], strict=True):
            self.assertAlmostEqual(loss, wanted, places=5)

    def test_a_verdict_beside_a_record_is_not_taken_for_a_run_to_compare(self):
        (self.folder / "base").mkdir()
        for name in ("verdict.json", "record.json"):
            shutil.copy(self.folder / name, self.folder / "base")
        result = self.run_line("cnnbench compare base record.json --json=-")
        self.assertEqual(len(json.loads(result.stdout)["configurations"]), 1)
        self.assertRegex(result.stderr, "left out .*verdict.json")

    def test_a_speedup_file_gives_the_same_table(self):
        now = self.json_of("cnnbench speedup speedup.json speedup.json")
        for key in "rows", "total":
            self.assertEqual(now[key], self.stored("speedup.json")[key])

    def test_the_model_in_a_step_dump_gives_the_same_dump(self):
        metadata, tensors = read_dump(self.samples / "step.safetensors")
        (self.folder / "model.json").write_text(metadata["model"])
        self.run_line(f"{self.manifest['run']} --dump_step=new")
        new_metadata, new_tensors = read_dump(self.folder / "new")
        self.assertLessEqual(set(metadata), set(new_metadata))
        self.assertIn("grad.c.weight", tensors)
        for name, (dtype, shape, values) in tensors.items():
            with self.subTest(name):
                self.assertEqual(new_tensors[name][:2], (dtype, shape))
                for value, wanted in zip(new_tensors[name][2], values, strict=True):
                    self.assertAlmostEqual(value, wanted, places=5)

    def test_a_sweep_folder_opens(self):
        rows = self.json_of("cnnbench report sweep")["configurations"]
        speeds = [
            self.stored(path)["images_per_sec"]
            for path in sorted(self.samples.glob("sweep/*.json"))
        ]
        self.assertEqual([row["images_per_sec"] for row in rows], speeds)

    def test_a_half_done_sweep_resumes(self):
        # A sweep resumes only on the processor that began it.
        this_cpu = self.json_of(self.manifest["run"])["environment"]["host_cpu"]
        finished = {}
        for path in self.folder.glob("sweep/*.json"):
            finished[path] = path.read_text().replace(CPU, this_cpu)
            path.write_text(finished[path])
        printed = self.run_line(f"{self.manifest['sweep']} --repeat=2").stdout
        self.assertIn("Keeping 2 finished runs", printed)
        self.assertEqual(re.findall(r"^\[(\d/\d)", printed, re.MULTILINE), ["3/4", "4/4"])
        self.assertEqual({path: path.read_text() for path in finished}, finished)
        self.assertEqual(len(list(self.folder.glob("sweep/*.json"))), 4)


class CommandLinesOfTheSecondRelease(CommandLines):
    release = "d1e4553"


class FilesOfTheSecondRelease(Files):
    release = "d1e4553"

    def test_a_checkpoint_resumes_with_the_same_losses(self):
        record = self.json_of(self.manifest["resumed"]["line"])
        self.assertEqual(record["first_step"], 3)
        for loss, wanted in zip(record["loss"], self.manifest["resumed"]["loss"], strict=True):
            self.assertAlmostEqual(loss, wanted, places=6)

    def test_a_model_file_of_format_2_is_exported_as_it_was(self):
        self.assertEqual(
            self.json_of("cnnbench models --export=format2.json"), self.stored("format2.json")
        )

    def test_a_verdict_names_its_machine_and_its_model(self):
        report = self.json_of("cnnbench report verdict.json")
        (machine,), (row,) = report["machines"], report["configurations"]
        self.assertEqual((machine["name"], machine["verdict"]), ("example", "pass"))
        self.assertEqual((row["model"], row["precision"]), ("sample", "fp32"))
