"""What users wrote stays text, wherever it is shown."""

import json
import pty
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from program import PROGRAM, TINY, ProgramTest, not_under_wine
from records import record, save

CONTROLS = "[\x00-\x08\x0b-\x1f\x7f-\x9f]"
NAME = '=a<b>&"]]>\uffff\u009b31m'


class Text(ProgramTest):
    def assert_escaped(self, escape, *arguments, status=0):
        result = self.cnnbench(*arguments, status=status)
        self.assertNotRegex(result.stdout + result.stderr, CONTROLS)
        self.assertIn(escape, result.stdout + result.stderr)

    def test_a_logs_escape_sequence_reaches_no_output(self):
        log = "Model: x\nBatch size: 8 global\nOptimizer: {}\ntotal images/sec: 3.00\n"
        (self.folder / "a.log").write_text(log.format("a\x1b]0;T\x07"))
        (self.folder / "b.log").write_text(log.format("sgd"))
        self.assert_escaped(r"a\x1b]0;T\x07", "compare", "a.log", "b.log", status=2)
        for flags in ([], ["--markdown=-"]):
            self.assert_escaped(r"\x1b", "report", "a.log", *flags)

    @not_under_wine("a pseudo-terminal")
    def test_csv_is_escaped_on_a_terminal(self):
        save(self.folder / "a.json", record(1, model="a\x1b[2J"))
        screen, terminal = pty.openpty()
        with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stdout:
            command = [PROGRAM, "report", "a.json", "--csv=-"]
            subprocess.run(command, cwd=self.folder, stdout=stdout, check=True)
            self.assertIn(rb"a\x1b[2J", shown.readline() + shown.readline())

    def test_a_models_name_reaches_no_terminal_and_breaks_no_xml(self):
        model = json.loads(Path(TINY).read_text()) | {"name": NAME}
        (self.folder / "m.json").write_text(json.dumps(model))
        job = ["--model=m.json", "--device=cpu", "--batch_size=2"]
        validate = ["validate", "--duration=0", "--memory_fraction=0.001", "--junit=v.xml"]
        for command in ([], ["check"], ["plan"], ["sweep", "--out=o", "--repeat=1"], validate):
            self.assert_escaped(r"\uffff\u009b31m", *command, *job)
        text = "".join(ElementTree.parse(self.folder / "v.xml").getroot().itertext())
        self.assertNotRegex(text, CONTROLS)
