"""What cnnbench.exe must do differently from the program for Linux."""

import json
import signal
import subprocess

from program import TINY
from unzipped import BUILD, RUN, UnzippedTest


class Program(UnzippedTest):
    def test_it_trains_checks_itself_and_says_that_this_is_wine(self):
        self.cnnbench("check", f"--model={TINY}", "--batch_size=2")
        self.cnnbench(*RUN, "--layers", "--json=结果 1.json")
        record = json.loads((self.folder / "结果 1.json").read_text())
        self.assertEqual(len(record["loss"]), 2)
        self.assertIn("Wine", record["environment"]["operating_system"])

    def test_without_microsofts_runtime_only_the_cpu_back_end_fails(self):
        self.remove_runtime()
        phrases = ["dnnl.dll needs", "VCOMP140.DLL", "Visual C++ 2015-2022 Redistributable"]
        self.assert_refused(RUN, *phrases, status=3)
        self.cnnbench(*RUN, "--device=reference")
        self.assertIn("vc_redist", self.cnnbench("--version").stdout)
        listing = self.json("devices")
        (cpu,) = listing["devices"]
        self.assertEqual((cpu["usable"], listing["default_device"]), (False, None))
        self.assertIn("vc_redist", cpu["problem"])

    def test_lines_end_in_one_crlf_and_json_is_ascii(self):
        model = json.loads(self.cnnbench("models", "--export=lenet").stdout) | {"name": "网络"}
        (self.folder / "m.json").write_text(json.dumps(model), encoding="utf-16")
        output = subprocess.check_output(
            [self.program, *RUN, "--model=m.json", "--json=-"],
            cwd=self.folder,
            stderr=subprocess.DEVNULL,
        )
        self.assertEqual(json.loads(output.decode("ascii"))["config"]["model"], "网络")
        (self.folder / "run.json").write_bytes(output.decode().encode("utf-16"))
        table = subprocess.check_output(
            [self.program, "report", "*.json", "--csv=-"], cwd=self.folder
        )
        self.assertIn("网络", table.decode())
        for text in (output, table):
            self.assertEqual({text.count(b"\n"), text.count(b"\r\n")}, {text.count(b"\r")})

    def test_a_sweep_resumes_in_a_folder_of_any_script_and_length(self):
        out = "/".join(["跑 分" + "x" * 90] * 3)
        sweep = ["sweep", *RUN, "--repeat=1", "--precision=fp32", f"--out={out}"]
        self.cnnbench(*sweep)
        (run,) = (self.folder / out).glob("*.json")
        first = run.read_bytes()
        self.cnnbench(*sweep)
        self.assertEqual(run.read_bytes(), first)
        self.assertIn("tiny", self.cnnbench("report", out).stdout)

    def test_a_folder_may_end_in_a_backslash_as_powershell_quotes_it(self):
        (self.folder / "my runs").mkdir()
        self.cnnbench(*RUN, "--json=my runs\\a.json")
        line = '@"%PROGRAM%" report "my runs\\" --csv=-\r\n'
        (self.folder / "go.cmd").write_text(line)
        self.environment["PROGRAM"] = f"Z:{self.program}.exe"
        self.program = BUILD / "wine"
        self.assertRegex(self.cnnbench("cmd", "/c", "go.cmd").stdout, "\ntiny,")

    def test_a_file_is_replaced_whole_and_never_by_another_spelling_of_an_input(self):
        (self.folder / "run.json").write_text("old")
        self.cnnbench(*RUN, "--json=run.json")
        self.assertTrue(json.loads((self.folder / "run.json").read_text())["complete"])
        self.assertEqual(list(self.folder.glob("*.tmp")), [])
        self.assert_refused(["report", "run.json", "--json=.\\RUN.JSON"], "run.json")
        self.assert_refused([*RUN, "--json=12:30.json"], "cannot hold")
        self.cnnbench(*RUN, "--json=NUL")

    def test_ctrl_c_keeps_what_was_measured(self):
        command = [self.program, *RUN, "--num_batches=10000000", "--json=run.json"]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, text=True) as run:
            next(line for line in run.stdout if line.startswith("10\t"))
            run.send_signal(signal.SIGINT)
            self.assertIn("Interrupted after", run.stdout.read())
        self.assertEqual(run.returncode, 130)
        self.assertFalse(json.loads((self.folder / "run.json").read_text())["complete"])

    def test_a_job_of_mpiexec_is_refused_with_the_reason(self):
        self.environment |= {"PMI_SIZE": "2", "PMI_RANK": "0"}
        self.assert_refused(
            [*RUN, "--variable_update=horovod"], "no MPI module for Windows", status=3
        )
