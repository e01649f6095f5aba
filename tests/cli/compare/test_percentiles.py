"""The percentiles of a step, and latency runs, in all that reads records."""

import csv
import io
import statistics

from program import TINY, TOP, ProgramTest
from records import record, repeats, save

KEYS = ("p50_ms", "p90_ms", "p99_ms")


def with_stalls(runs, count):
    for run in runs:
        run["step_seconds"][:count] = [0.24] * count
    return runs


class Percentiles(ProgramTest):
    def compare(self, base, new):
        sides = save(self.folder / "base", *base), save(self.folder / "new", *new)
        (row,) = self.json("compare", *sides)["configurations"]
        return row

    def test_a_record_has_the_percentiles_of_its_steps(self):
        run = self.json(f"--model={TINY}", "--device=cpu", "--num_batches=30")
        cuts = statistics.quantiles(run["step_seconds"], n=100, method="inclusive")
        for key, percent in zip(KEYS, (50, 90, 99), strict=True):
            self.assertAlmostEqual(run[key], 1e3 * cuts[percent - 1])

    def test_report_tells_latency_from_forward_only_and_has_the_percentiles(self):
        steps = {"step_seconds": [0.001 * n for n in range(101)]}
        plain = record(100, forward_only=True) | steps
        latency = record(50, forward_only=True, latency=True) | steps | {"copy_in_seconds": 0.25}
        runs = save(self.folder / "runs", plain, latency)
        rows = list(csv.DictReader(io.StringIO(self.cnnbench("report", runs, "--csv=-").stdout)))
        self.assertEqual(
            [(row["work"], row["latency"], row["copy_in_seconds"]) for row in rows],
            [("resnet50, forward only", "false", ""), ("resnet50, latency", "true", "0.25")],
        )
        self.assertEqual([round(float(rows[1][key]), 6) for key in KEYS], [50, 90, 99])
        table = self.cnnbench("report", runs).stdout
        self.assertRegex(table, r"(?s)p50 ms +p90 ms +p99 ms.*latency .* 50.00 +90.00 +99.00")
        sides = save(self.folder / "a.json", plain), save(self.folder / "b.json", latency)
        self.assert_refused(["compare", *sides], "mode forward only against latency")

    def test_a_log_has_none(self):
        log = TOP / "tests" / "cli" / "released" / "49f8d92" / "run.log"
        (row,) = self.json("report", log)["configurations"]
        self.assertEqual([row[key] for key in KEYS], [None] * 3)

    def test_a_p99_that_grew_is_named_and_fails_nothing(self):
        base, new = repeats(100, num_batches=200), repeats(100.1, num_batches=200)
        row = self.compare(base, with_stalls(new, 5))
        self.assertEqual((row["verdict"], row["p99_grew"]), ("same", True))
        self.assertAlmostEqual(row["new"]["p99_ms"], 240)
        text = self.cnnbench("compare", "base", "new", "--strict").stdout
        self.assertRegex(text, r"p99 of a step grew from 8\d\.\d\d to 240\.00 ms")
        self.assertNotIn("p99", self.cnnbench("compare", "new", "base").stdout)

    def test_one_slow_step_of_a_short_run_is_not_named(self):
        self.assertFalse(self.compare([record(100)], with_stalls([record(101)], 1))["p99_grew"])
