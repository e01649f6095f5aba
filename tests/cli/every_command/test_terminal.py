"""The progress line, on a pseudo-terminal."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import termios

from program import PROGRAM, TINY, ProgramTest

WORK = f"--model={TINY}", "--device=cpu", "--num_intra_threads=1"
PROGRESS = r"\[[\d:]+(?: s)?\] "


def screen_of(output):
    """The lines that stay on a terminal, where a carriage return writes over its line."""
    lines = []
    for written in output.split("\n"):
        line = ""
        for part in written.split("\r"):
            line = part + line[len(part) :]
        lines.append(line.rstrip())
    return "\n".join(lines)


class Progress(ProgramTest):
    def interrupted_after(self, pattern, *arguments, columns=80):
        """Returns all that the program wrote to its terminal."""
        reader, terminal = pty.openpty()
        self.addCleanup(os.close, reader)
        termios.tcsetwinsize(terminal, (24, columns))
        streams = {"stdout": terminal, "stderr": terminal}
        process = subprocess.Popen([PROGRAM, *arguments], cwd=self.folder, **streams)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        os.close(terminal)
        output = ""
        while not re.search(pattern, output):
            self.assertTrue(select.select([reader], [], [], 120)[0], output)
            output += os.read(reader, 4096).decode()
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(OSError):  # Linux reports a closed terminal as an error
            while text := os.read(reader, 4096):
                output += text.decode()
        self.assertEqual(process.wait(), 128 + signal.SIGINT)
        self.assertNotRegex(screen_of(output), PROGRESS)
        return output

    def test_the_warm_up_shows_its_step_and_the_time_left_within_a_narrow_terminal(self):
        pattern = PROGRESS + r"Warming up, step \d.*, about .* left"
        flags = "--num_warmup_batches=10000000", "--init_learning_rate=0"
        output = self.interrupted_after(pattern, *WORK, *flags, columns=50)
        self.assertLess(max(map(len, re.findall(PROGRESS + r"[^\r]*", output))), 50)

    def test_step_lines_stay_whole_above_it(self):
        pattern = PROGRESS + r"Timing, step [\d,]+, about \d+ min left[\r ]+\d+\timages/sec"
        flags = "--duration=1h", "--init_learning_rate=0", "--display_every=100"
        screen = screen_of(self.interrupted_after(pattern, *WORK, *flags))
        steps = re.findall(r"^(\d+)\timages/sec: .*\)\t\d+\.\d{3}$", screen, re.MULTILINE)
        self.assertEqual(list(map(int, steps[1:])), list(range(100, 100 * len(steps), 100)))
        self.assertRegex(screen, r"Note: Interrupted after \d+ timed steps")

    def test_quick_shows_the_time_left_and_judges_nothing_after_an_interrupt(self):
        pattern = PROGRESS + r"tiny in fp32: Timing, step [\d,]+, about .* left"
        output = self.interrupted_after(pattern, "quick", *WORK, "--duration=1h")
        self.assertTrue(screen_of(output).endswith("interrupted, so nothing is judged.\n"))

    def test_a_pipe_gets_none(self):
        self.assertEqual(self.cnnbench(*WORK, "--duration=0.8", "--display_every=9999").stderr, "")
