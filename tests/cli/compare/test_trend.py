"""`trend` finds changes, and passes no history whose newest runs are slower or absent."""

import csv
import io
import json

from histories import date_of, drift, failed, nightly, step
from program import TOP, ProgramTest
from records import HOSTILE, on, save, telemetry


class TrendTest(ProgramTest):
    def trend(self, runs, *flags, status=0):
        return self.json("trend", save(self.folder / "runs", *runs), *flags, status=status)

    def verdicts(self, runs, *flags, status=0):
        return [row["verdict"] for row in self.trend(runs, *flags, status=status)["configurations"]]


class Changes(TrendTest):
    def test_a_flat_history_has_its_runs_in_order_and_no_change(self):
        runs = nightly(step(1))
        (row,) = self.trend(runs[::-1])["configurations"]
        self.assertEqual((row["verdict"], row["changes"]), ("same", []))
        self.assertEqual(
            [(run["date"], run["images_per_sec"]) for run in row["runs"]],
            [(run["environment"]["date"], run["images_per_sec"]) for run in runs],
        )

    def test_a_step_has_its_date_its_size_and_what_else_changed(self):
        runs = nightly(step()[:40]) + nightly(step()[40:], 40, driver="560", slow_layer="fc")
        for night, run in enumerate(runs):
            run["telemetry"] = telemetry(1700 if night < 40 else 1500)
            run["environment"]["host_cpu"] = "old" if night < 40 else "new"
        (row,) = self.trend(runs, status=1)["configurations"]
        (change,) = row["changes"]
        self.assertEqual((change["date"], change["kind"]), (date_of(40), "step"))
        self.assertAlmostEqual(change["ratio"], 0.92, delta=0.003)
        self.assertEqual(
            {one["what"]: one["new"] for one in change["differences"]},
            {
                "driver": "560",
                "host CPU": "new",
                "SM clock": "1498 MHz",
                "engine of fc": "engine 7",
            },
        )
        self.assertEqual([layer["name"] for layer in change["layers"]], ["fc"])

    def test_a_drift_is_one_change_and_is_slower_once_it_passes_the_threshold(self):
        runs = nightly(drift())
        (row,) = self.trend(runs[:44])["configurations"]
        self.assertEqual(len(row["changes"]), 1)
        (row,) = self.trend(runs[44:52], status=1)["configurations"]
        (change,) = row["changes"]
        self.assertEqual((change["kind"], change["layers"]), ("drift", []))
        self.assertIn(change["date"], map(date_of, range(28, 33)))
        self.assertAlmostEqual(row["ratio"], 0.945, delta=0.004)

    def test_the_chart_shows_the_step_under_its_mark(self):
        text = self.cnnbench("trend", save(self.folder / "runs", *nightly(step(1.1)))).stdout
        *rows, axis = [line[12:].ljust(60) for line in text.splitlines()[1:9]]
        self.assertEqual(axis, "-" * 40 + "^" + "-" * 19)
        self.assertEqual("".join(row[:40] for row in rows[:4]).strip(), "")
        self.assertEqual("".join(row[40:] for row in rows[:2]).count("*"), 19)
        self.assertEqual(rows[-1].count("x"), 2)

    def test_csv_has_a_row_for_each_run_and_names_stay_text(self):
        runs = [*nightly(step(1.1), model=HOSTILE), failed(3, model=HOSTILE)]
        result = self.cnnbench("trend", save(self.folder / "runs", *runs), "--csv=-")
        rows = list(csv.DictReader(io.StringIO(result.stdout)))
        self.assertEqual([row["date"] for row in rows], [*map(date_of, range(60)), date_of(3)])
        self.assertEqual([row["date"] for row in rows if row["change"]], [date_of(40)])
        self.assertEqual({row["model"] for row in rows}, {"'" + HOSTILE})
        self.assertIn("fell off", rows[-1]["remark"])
        self.assertNotIn("\x1b", result.stderr)

    def test_report_says_when_its_median_hides_a_change(self):
        runs = nightly(drift()) + nightly(step(1), model="vgg16")
        rows = self.json("report", save(self.folder / "runs", *runs))["configurations"]
        self.assertEqual(["speed changed" in row["remark"] for row in rows], [True, False])

    def test_records_of_earlier_releases_open(self):
        path = TOP / "tests" / "cli" / "released" / "format1_resnet50.json"
        (row,) = self.json("trend", path)["configurations"]
        speed = json.loads(path.read_text())["images_per_sec"]
        self.assertEqual((row["verdict"], row["runs"][0]["images_per_sec"]), ("unmatched", speed))


class Verdicts(TrendTest):
    def test_the_threshold_decides_and_small_steps_add_up(self):
        runs = nightly([100] * 15 + [97] * 15 + [94] * 15)
        self.assertEqual(self.verdicts(runs, status=1), ["slower"])
        self.assertEqual(self.verdicts([], "--threshold=7%"), ["same"])

    def test_a_slowdown_that_was_mended_passes(self):
        self.assertEqual(self.verdicts(nightly(step() + [100] * 3)), ["same"])

    def test_one_slow_run_is_forgiven_two_look_slower_and_three_are_slower(self):
        runs = nightly([100] * 20 + [80] * 3)
        self.assertEqual(self.verdicts(runs[:21]), ["same"])
        self.assertEqual(self.verdicts(runs[21:22], status=5), ["undecided"])
        self.verdicts([], "--strict", status=1)
        self.assertEqual(self.verdicts(runs[22:], status=1), ["slower"])

    def test_an_accepted_level_passes_until_it_falls_again(self):
        self.trend(nightly(step()), "--accept=2025-02-01", status=1)
        (row,) = self.trend([], "--accept=2025-02-10")["configurations"]
        self.assertEqual((len(row["runs"]), len(row["changes"])), (60, 1))
        self.trend(nightly([85] * 3, 60), "--accept=2025-02-10", status=1)

    def test_a_level_can_be_accepted_for_one_model(self):
        runs = nightly(step()) + nightly(step(), model="vgg16")
        verdicts = self.verdicts(runs, "--accept=vgg16@2025-02-10", status=1)
        self.assertEqual(verdicts, ["slower", "same"])

    def test_an_acceptance_that_is_wrong_or_leaves_nothing_is_refused(self):
        save(self.folder / "runs", *nightly([100] * 3))
        for value, phrase in (
            ("2025-1-2", "takes dates"),
            ("2025-02-30", "takes dates"),
            ("2025-01-04", "nothing to judge"),
            ("vgg@2025-01-02", "none of these runs"),
        ):
            self.assert_refused(["trend", "runs", f"--accept={value}"], phrase)

    def test_a_failure_counts_until_five_runs_have_followed_it(self):
        self.assertEqual(self.verdicts([*nightly([100] * 9), failed(9)], status=1), ["failed"])
        self.trend(nightly([100] * 4, 10), status=1)
        self.assertEqual(self.verdicts(nightly([100], 14)), ["same"])

    def test_a_run_that_failed_before_it_named_its_work_counts_too(self):
        runs = [*nightly([100] * 9), failed(9, model="unknown")]
        self.assertEqual(self.trend(runs, status=1)["verdict"], "failed")
        self.trend(nightly([100] * 5, 10))

    def test_a_batch_that_does_not_fit_fails_only_if_it_once_did(self):
        runs = [run | {"model": {"parameters": 9}} for run in nightly([100] * 9)]
        too_large = {"failure": {"exit_status": 4, "message": "out of memory"}}
        self.trend([*runs, failed(9, batch_size=999) | too_large])
        self.trend([failed(9) | too_large], status=1)

    def test_a_newest_run_that_was_cut_short_fails(self):
        *runs, last = nightly([100] * 9)
        self.assertEqual(self.verdicts([*runs, last | {"complete": False}], status=1), ["failed"])

    def test_an_unreadable_file_fails_and_its_own_json_does_not(self):
        save(self.folder / "runs", *nightly([100] * 9))
        for _ in range(2):
            self.cnnbench("trend", "runs", "--json=runs/trend.json")
        (self.folder / "runs" / "died.json").write_text("")
        result = self.trend([], status=1)
        self.assertEqual((result["verdict"], len(result["unreadable"])), ("failed", 1))

    def test_a_gpus_history_that_goes_on_on_the_cpu_is_missing_until_it_is_retired(self):
        runs = nightly([100] * 9) + nightly([2] * 2, 9, card="CPU")
        self.assertEqual(self.verdicts(runs, status=1), ["same", "missing"])
        self.assertEqual(self.verdicts([], "--accept=2025-01-10"), ["same", "unmatched"])

    def test_neither_an_old_holiday_nor_a_single_day_on_the_gpu_hides_the_cpu(self):
        histories = {
            "holiday": nightly([100] * 10) + nightly([100] * 19, 31),
            "one_day": nightly([100], 49) + nightly([101], 49),
        }
        for name, runs in histories.items():
            folder = save(self.folder / name, *runs, *nightly([2] * 2, 50, card="CPU"))
            self.assertEqual(self.json("trend", folder, status=1)["verdict"], "missing")

    def test_a_weekend_and_an_experiment_are_not_missing(self):
        weekdays = [run for night, run in enumerate(nightly([100] * 19)) if night % 7 < 5]
        runs = weekdays + nightly([2] * 21, card="CPU") + nightly([50], 3, batch_size=4)
        self.assertNotIn("missing", self.verdicts(runs))

    def test_two_good_nights_stay_the_best_level_however_long_the_slow_ones_last(self):
        result = self.trend(nightly([100] * 2 + [80] * 30), status=1)
        (row,) = result["configurations"]
        self.assertEqual(row["verdict"], "slower")
        self.assertAlmostEqual(row["best_images_per_sec"], 100, delta=1)
        self.assertIn(f"since {date_of(2)[:10]}", " ".join(row["notes"]))
        self.trend([], f"--accept={date_of(2)[:10]}")

    def test_acceptances_add_up(self):
        runs = nightly(step()) + nightly(step(), model="vgg16")
        flags = [f"--accept={model}@{date_of(40)}" for model in ("resnet50", "vgg16")]
        self.assertEqual(self.verdicts(runs, *flags), ["same", "same"])
        self.assert_refused(["trend", "runs", "--accept=2025-02-10T99:00:00Z"], "takes dates")

    def test_slow_runs_with_a_wrong_date_are_no_pass(self):
        slow = nightly([50] * 3, 100_000)
        self.assertEqual(self.verdicts(nightly([100] * 9) + slow, status=5), ["undecided"])
        accept = f"--accept={date_of(2)[:10]}"
        self.assertEqual(self.verdicts(nightly([100] * 9) + slow, accept, status=5), ["undecided"])
        save(self.folder / "future", *slow)
        self.assert_refused(["trend", "future"], "has a date")

    def test_machines_that_run_side_by_side_are_judged_apart(self):
        runs = nightly([100] * 60, host="a") + nightly([80] * 60, host="b")
        runs += nightly(step(), host="c")
        self.assertEqual(self.verdicts(runs, status=1), ["same", "same", "slower"])

    def test_machines_that_follow_each_other_are_one_history(self):
        runs = [on(run, f"runner-{night}") for night, run in enumerate(nightly(step()))]
        self.assertEqual(self.verdicts(runs, status=1), ["slower"])

    def test_no_output_replaces_a_run_and_a_failure_replaces_an_earlier_pass(self):
        save(self.folder / "runs", *nightly([100] * 3))
        self.assert_refused(["trend", "runs", "--json=runs/0.json"], "would replace")
        self.assert_refused(["trend"], "needs records")
        self.cnnbench("trend", "runs", "--json=out.json", "--csv=out.csv")
        self.cnnbench("trend", "absent", "--json=out.json", "--csv=out.csv", status=2)
        self.assertEqual(json.loads((self.folder / "out.json").read_text())["verdict"], "failed")
        self.assertIn("FAIL", (self.folder / "out.csv").read_text())
