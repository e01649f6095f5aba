"""JUnit and Markdown say what the exit status says."""

import json
import signal
import subprocess
from xml.etree import ElementTree

from histories import nightly, step
from program import TINY, ProgramTest
from records import HOSTILE, record, repeats, save

OUTPUTS = ("--junit=out.xml", "--markdown=out.md")
RUN = (f"--model={TINY}", "--device=cpu", "--num_warmup_batches=0")


class CiTest(ProgramTest):
    def outcomes(self, *arguments, status):
        self.cnnbench(*arguments, *OUTPUTS, status=status)
        outcomes = self.written_outcomes()
        self.assertEqual("failure" in outcomes.values(), status != 0)
        return outcomes

    def written_outcomes(self):
        """The first element of each test, which is system-out for a pass."""
        cases = ElementTree.parse(self.folder / "out.xml").iter("testcase")
        return {case.get("name"): case[0].tag for case in cases}

    def markdown(self):
        return (self.folder / "out.md").read_text()


class CompareAndTrend(CiTest):
    def sides(self, base, new):
        return "compare", save(self.folder / "base", *base), save(self.folder / "new", *new)

    def test_compare_has_a_test_and_a_row_for_each_configuration(self):
        base = repeats(100) + repeats(100, model="vgg16") + repeats(100, model="lenet")
        new = repeats(80, driver="560") + repeats(101, model="vgg16") + repeats(1, model="mlp")
        outcomes = self.outcomes(*self.sides(base, new), status=1)
        self.assertEqual(
            {
                name.removesuffix(", batch 8, Tesla P40, fp32"): tag
                for name, tag in outcomes.items()
            },
            {"resnet50": "failure", "vgg16": "system-out", "lenet": "failure", "mlp": "skipped"},
        )
        self.assertRegex(self.markdown(), r"^### cnnbench compare: slower")
        self.assertRegex(self.markdown(), r"\| resnet50, .* \| 0\.800 \| .* \| slower \|")
        self.assertIn("driver (550.54 -&gt; 560)", self.markdown())

    def test_undecided_fails_only_under_strict_or_if_it_looks_slower(self):
        line = self.sides([record(100)], [record(96)])
        self.outcomes(*line, status=0)
        self.outcomes(*line, "--strict", status=1)
        self.outcomes(*line, "--threshold=3%", status=5)

    def test_unreadable_files_count_as_in_the_exit_status(self):
        line = self.sides(repeats(100), repeats(101))
        (self.folder / "base" / "died.json").write_text("")
        self.outcomes(*line, status=0)
        self.assertIn("died.json", self.markdown())
        self.outcomes(*line, "--strict", status=1)
        self.assertRegex(self.markdown(), "^### cnnbench compare: failed")
        self.outcomes("compare", "new", "base", status=1)
        self.outcomes("trend", "base", status=1)

    def test_trend_names_its_changes(self):
        runs = save(self.folder / "runs", *nightly(step()))
        self.outcomes("trend", runs, status=1)
        self.assertRegex(self.markdown(), r"(?s)^### cnnbench trend: slower.*Step on 2025-02-10")
        self.outcomes("trend", runs, "--accept=2025-02-10", status=0)

    def test_names_stay_text(self):
        runs = nightly([100] * 5, model=HOSTILE, host=HOSTILE)
        slow = nightly([50] * 5, 5, model=HOSTILE, host=HOSTILE, driver=HOSTILE)
        for line in self.sides(runs, slow), ("trend", "base", "new"):
            (name,) = self.outcomes(*line, status=1)
            self.assertIn('<img src=x onerror="alert(1)">', name)
            self.assertNotRegex(self.markdown(), r"<|(?<!\\)[*\[]|\x1b")

    def test_standard_output_holds_nothing_but_the_output_that_names_it(self):
        for line in self.sides(repeats(100), repeats(101)), ("trend", "base"):
            result = self.cnnbench(*line, "--junit=-")
            self.assertEqual(ElementTree.fromstring(result.stdout).tag, "testsuites")
            self.assertIn("Verdict: same", result.stderr)

    def test_an_error_replaces_an_earlier_pass_and_no_output_replaces_a_run(self):
        for line in self.sides(repeats(100), repeats(101)), ("trend", "base", "new"):
            self.outcomes(*line, status=0)
            self.assertEqual(self.outcomes(*line[:2], "absent", status=2), {"start": "failure"})
            self.assertRegex(self.markdown(), "^FAIL")
            self.assert_refused([*line, "--junit=base/0.json"], "would write")
            self.assert_refused([*line, "--junit=a", "--markdown=./a"], "both name")


class Baseline(CiTest):
    def baseline(self, factor):
        run = self.json(*RUN, "--num_batches=2")
        run["images_per_sec"] *= factor
        return f"--baseline={save(self.folder / 'base.json', run)}"

    def test_a_run_writes_its_verdict(self):
        for factor, status, verdict in (1e-6, 0, "faster"), (1e6, 1, "slower"):
            (name,) = self.outcomes(*RUN, "--num_batches=2", self.baseline(factor), status=status)
            self.assertIn("tiny", name)
            self.assertRegex(self.markdown(), f"^### cnnbench baseline: {verdict}")

    def test_the_outputs_need_a_baseline_and_do_not_replace_it(self):
        self.assert_refused([*RUN, "--markdown=out.md"], "--markdown needs --baseline")
        self.assert_refused([*RUN, self.baseline(1), "--junit=base.json"], "both name")
        self.assertTrue(json.loads((self.folder / "base.json").read_text())["complete"])

    def test_an_interrupted_run_leaves_no_earlier_pass(self):
        line = (*RUN, self.baseline(1e-6))
        self.outcomes(*line, "--num_batches=2", status=0)
        words = [self.program, *line, "--num_batches=1000000", *OUTPUTS]
        with subprocess.Popen(
            words, cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, text=True
        ) as run:
            next(text for text in run.stdout if "images/sec:" in text)
            run.send_signal(signal.SIGINT)
            run.communicate()
        self.assertEqual(self.written_outcomes(), {"finished": "failure"})
        self.assertIn("has not finished", self.markdown())
