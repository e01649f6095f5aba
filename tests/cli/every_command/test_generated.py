"""The man page and the completions, as their real readers take them."""

import os
import pty
import re
import subprocess

from program import ProgramTest

# What is typed before Tab, and the line that it must become.
COMPLETED = {
    "val": "validate",
    "--num_warmup_b\t3": "--num_warmup_batches=3",
    "--model=googl": "--model=googlenet",
    "--model googl": "--model googlenet",
    "--model=own": "--model=own.json",
    "--device=ref": "--device=reference",
    "--layers --optimizer=ad": "--layers --optimizer=adam",
    "validate --jun\tow": "validate --junit=own.json",
    "plan --card=gt": "plan --card=gtx970",
    "sweep --out=rec\tx": "sweep --out=records/x",
    "compare --strict ow": "compare --strict own.json",
    "doctor --batch_s": "doctor --batch_s",
    "doctor --device=ref": "doctor --device=ref",
    "--batch_size=ow": "--batch_size=ow",
}


class Generated(ProgramTest):
    def generate(self, kind, name):
        (self.folder / "own.json").touch()
        (self.folder / "records").mkdir()
        (self.folder / name).write_text(self.cnnbench(f"--generate={kind}").stdout)

    def run_tool(self, *command, **options):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "TERM": "vt100"}
        result = subprocess.run(
            command, cwd=self.folder, env=environment, text=True, timeout=120, **options
        )
        self.assertEqual(result.returncode, 0, f"{result.stdout}{result.stderr}")
        return result

    def assert_completes(self, shell, setup):
        """Types each line into the shell, where cnnbench only notes its arguments."""
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        lines = [f"cnnbench {typed}" + ("" if typed[-2] == "\t" else "\t") for typed in COMPLETED]
        script = ['cnnbench() { echo "$*" >>lines; }', setup, *lines, "exit 0\n"]
        os.write(keyboard, "\n".join(script).encode())
        streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
        self.run_tool("setsid", "--ctty", "--wait", *shell, **streams)
        self.assertEqual((self.folder / "lines").read_text().splitlines(), [*COMPLETED.values()])

    def test_bash_completes(self):
        self.generate("bash", "completion")
        self.assert_completes(["bash", "--norc", "-i"], "source completion")

    def test_zsh_completes(self):
        self.generate("zsh", "_cnnbench")
        setup = "fpath=($PWD $fpath); autoload compinit; compinit -u -D"
        self.assert_completes(["zsh", "-f", "-i"], setup)

    def test_fish_completes(self):
        self.generate("fish", "completion")

        def offers(line):
            script = f"function cnnbench; end; source completion; complete -C 'cnnbench {line}'"
            result = self.run_tool("fish", "--no-config", "-c", script, capture_output=True)
            return [offer.split("\t")[0] for offer in result.stdout.splitlines()]

        self.assertEqual(offers("val"), ["validate"])
        self.assertEqual(offers("--model=googl"), ["--model=googlenet"])
        self.assertEqual(offers("validate --jun"), ["--junit"])
        self.assertEqual(offers("compare ow"), ["own.json"])
        self.assertEqual(offers("doctor --batch_s"), [])

    def test_the_man_page_is_valid_and_has_every_flag_of_every_command(self):
        self.generate("man", "page.1")
        page = self.run_tool("mandoc", "-Werror", "-Tascii", "page.1", capture_output=True).stdout
        main, *sections = re.split(r"\n   cnnbench ", re.sub(".\b", "", page))
        overview = self.cnnbench("--helpfull").stdout
        commands = re.findall(r"^  ([a-z]+)  ", overview, re.MULTILINE)
        self.assertEqual([section.split()[0] for section in sections], commands)
        for command, text in [([], main), *(([each.split()[0]], each) for each in sections)]:
            listed = self.cnnbench(*command, "--helpfull").stdout
            flags = set(re.findall(r"^  (--\w+)", listed, re.MULTILINE))
            self.assertLessEqual(flags, set(re.findall(r"--\w+", text)), command)

    def test_an_unknown_kind_is_refused(self):
        self.assert_refused(["--generate=csh"], "man, bash, zsh, fish")
