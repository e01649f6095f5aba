"""`report` and `compare` on many machines, and on two cards. All records are invented."""

import csv
import io
import re
from xml.etree import ElementTree

from program import TINY, ProgramTest
from records import HOSTILE, fleet, on, record, repeats, save, suite

TWO_SLOW = [70 if index in (3, 11) else 190 + index / 10 for index in range(20)]


def svg_text(source):
    return " ".join(ElementTree.fromstring(source).itertext())


class Names(ProgramTest):
    def test_runs_and_sweeps_name_their_machine(self):
        run = [f"--model={TINY}", "--device=cpu", "--num_batches=1"]
        plain = self.json(*run)["environment"]
        self.assertTrue(plain["host"])
        self.assertNotIn("label", plain)
        self.assertEqual(self.json(*run, "--label=rack 7")["environment"]["host"], "rack 7")
        self.cnnbench("sweep", *run, "--repeat=1", "--batch_size=1,1000000", "--label=x", "--out=o")
        (machine,) = self.json("report", "o")["machines"]
        self.assertEqual((machine["name"], machine["verdict"]), ("x", None))

    def test_a_machine_is_a_label_else_a_card_else_a_host(self):
        runs = [on(record(100 + n), f"job{n}", f"GPU-{n}", "pool") for n in range(3)]
        runs += [on(record(110 + n), f"pod{n}", "GPU-9") for n in range(3)]
        runs += [on(record(120 + n), "big", f"GPU-a{n}") for n in range(2)]
        runs += [on(record(130), "plain"), record(140)]
        runs[7]["device"]["index"] = 1
        machines = self.json("report", save(self.folder / "runs", *runs))["machines"]
        self.assertCountEqual(
            [machine["name"] for machine in machines],
            ["pool", "pod2", "big gpu:0", "big gpu:1", "plain"],
        )


class FleetReport(ProgramTest):
    def test_outliers_come_first_in_every_form(self):
        folder = save(self.folder / "runs", *fleet(TWO_SLOW), on(record(60, card="K80"), "old"))
        machines = self.json("report", folder)["machines"]
        self.assertEqual([m["name"] for m in machines if m["outlier"]], ["vm-03", "vm-11"])
        self.assertEqual([m["name"] for m in machines[:2]], ["vm-03", "vm-11"])
        self.assertIn("63% below the median of 20", machines[0]["cause"])
        rows = csv.DictReader(
            io.StringIO(self.cnnbench("report", folder, "--machines_csv=-").stdout)
        )
        self.assertEqual([row["outlier"] for row in rows], ["true"] * 2 + ["false"] * 19)
        self.assertRegex(self.cnnbench("report", folder).stdout, r"vm-03 +Tesla P40 +70.00 +37%")
        self.assertIn("| vm-11 |", self.cnnbench("report", folder, "--markdown=-").stdout)

    def test_history_does_not_hide_a_machine_that_has_become_slow(self):
        runs = fleet([190, 191, 192])
        runs += [on(record(180 + day, day=day), "x") for day in range(1, 20)]
        runs += [on(record(50 + day, day=day), "x") for day in range(20, 24)]
        worst = self.json("report", save(self.folder / "runs", *runs))["machines"][0]
        self.assertEqual((worst["name"], worst["outlier"]), ("x", True))

    def test_a_failed_run_fails_its_machine(self):
        lost = on(record(1), "x") | {"complete": False, "images_per_sec": 0}
        lost["failure"] = {"exit_status": 3, "message": "fell off the bus"}
        worst = self.json("report", save(self.folder / "r", lost, *fleet([9, 10])))["machines"][0]
        self.assertEqual((worst["name"], worst["verdict"]), ("x", "fail"))
        self.assertIn("fell off the bus", worst["cause"])

    def test_a_later_run_of_the_same_work_clears_a_failed_one(self):
        lost = on(record(1), "x") | {"complete": False, "images_per_sec": 0}
        lost["failure"] = {"exit_status": 3, "message": "fell off the bus"}
        for batch_size, verdict in (8, None), (16, "fail"):
            later = on(record(9, day=2, batch_size=batch_size), "x")
            folder = save(self.folder / f"r{batch_size}", lost, later)
            self.assertEqual(self.json("report", folder)["machines"][0]["verdict"], verdict)

    def test_two_slow_runs_in_a_row_are_no_strays(self):
        runs = [on(record(s, day=day + 1), "x") for day, s in enumerate([190, 191, 192, 70, 71])]
        folder = save(self.folder / "new", *runs, *fleet([189, 188, 193]))
        self.assertTrue(self.json("report", folder)["machines"][0]["outlier"])
        base = save(self.folder / "base", *repeats(190))
        self.assertIn("by itself: x.", self.cnnbench("compare", base, folder, status=1).stdout)

    def test_a_median_that_says_little_is_doubted(self):
        for name, runs, phrase in (
            ("slow", fleet([70, 71, 72, 190]), "most of them may be slow"),
            ("alone", [*fleet([70, 71, 72]), on(record(5, batch_size=4), "x")], "not compared"),
        ):
            folder = save(self.folder / name, *runs)
            self.assertIn(phrase, self.json("report", folder)["machines"][0]["cause"])
            self.assertNotIn("keep pace", self.cnnbench("report", folder, "--svg=-").stdout)

    def test_one_other_card_does_not_hide_the_outliers_of_the_chart(self):
        folder = save(self.folder / "r", *fleet(TWO_SLOW), on(record(60, card="K80"), "old"))
        self.assertIn("2 of 21 machines", self.cnnbench("report", folder, "--svg=-").stdout)

    def test_the_chart_names_no_machine(self):
        chart = self.cnnbench("report", save(self.folder / "r", *fleet(TWO_SLOW)), "--svg=-").stdout
        self.assertIn("2 of 20 machines need attention", svg_text(chart))
        self.assertNotRegex(chart, "vm-|GPU-")

    def test_hostile_names_stay_text(self):
        runs = [on(record(1, card=HOSTILE), HOSTILE), on(record(9, model=HOSTILE), "b")]
        folder = save(self.folder / "runs", *runs, on(record(9, card=HOSTILE), "c"), record(5))
        self.assertNotIn("\x1b", self.cnnbench("report", folder).stdout)
        self.assertIn("<img", svg_text(self.cnnbench("report", folder, "--svg=-").stdout))
        rows = csv.DictReader(
            io.StringIO(self.cnnbench("report", folder, "--machines_csv=-").stdout)
        )
        self.assertEqual(next(rows)["name"], "'" + HOSTILE)


class FleetComparison(ProgramTest):
    def sides(self, base, new):
        return save(self.folder / "base", *base), save(self.folder / "new", *new)

    def test_slow_machines_fail_a_fleet_whose_median_is_the_same(self):
        sides = self.sides(repeats(190), fleet(TWO_SLOW))
        text = " ".join(self.cnnbench("compare", *sides, status=1).stdout.split())
        self.assertRegex(text, "Slower by itself: vm-03, vm-11. .* the same --label")
        (row,) = self.json("compare", *sides, status=1)["configurations"]
        self.assertEqual([machine["name"] for machine in row["slow_machines"]], ["vm-03", "vm-11"])

    def test_a_machine_is_held_to_its_own_base(self):
        sides = self.sides(fleet(TWO_SLOW), fleet([speed + 0.5 for speed in TWO_SLOW]))
        self.assertEqual(self.json("compare", *sides)["verdict"], "same")

    def test_a_machine_that_fell_back_to_its_cpu_is_missing(self):
        new = [*fleet([190, 191, 192]), on(record(5, card="A CPU"), "vm-03")]
        result = self.cnnbench("compare", *self.sides(fleet([189, 193, 194, 195]), new), status=1)
        self.assertIn("did not run again: vm-03.", result.stdout)

    def test_a_card_in_a_place_that_the_base_lacks_is_judged(self):
        new = [on(record(191), "big", "GPU-0"), on(record(70), "big", "GPU-1")]
        new[1]["device"]["index"] = 1
        self.cnnbench("compare", *self.sides(repeats(190), new), status=1)

    def test_a_machine_on_another_host_cpu_is_still_judged(self):
        base = fleet([190, 191, 192])
        base[2]["environment"]["host_cpu"] = "an older Xeon"
        old = save(self.folder / "base", *base)
        self.cnnbench("compare", old, save(self.folder / "a", *fleet([190.5, 191.5, 192.5])))
        self.cnnbench("compare", old, save(self.folder / "b", *fleet([189, 193, 70])), status=1)

    def test_a_stray_run_is_allowed_only_within_a_machine(self):
        base = save(self.folder / "base", *repeats(190))
        speeds = [190, 191, 192, 189, 120]
        for name, status, place in (
            ("hosts", 1, lambda run, n: on(run, f"job{n}")),
            ("labelled", 0, lambda run, n: on(run, f"job{n}", f"GPU-{n}", "ci")),
            ("older", 0, lambda run, _: run),
        ):
            runs = [place(record(speed), n) for n, speed in enumerate(speeds)]
            self.cnnbench("compare", base, save(self.folder / name, *runs), status=status)


class TwoCards(ProgramTest):
    def setUp(self):
        super().setUp()
        self.old = save(self.folder / "old", *suite("NVIDIA GeForce GTX 970", 70, 1, 150))
        self.new = save(self.folder / "new", *suite("NVIDIA GeForce RTX 2080", 210, 2, 225))
        # The ratios are 3 and 6 at batch 32, and less by a factor of 4^0.14 at batch 8.
        self.ratio = 3 * 2**0.5 / 4**0.07

    def test_compare_leads_with_one_ratio_and_names_each_card_once(self):
        text = self.cnnbench("compare", self.old, self.new).stdout
        self.assertRegex(text, rf"^Overall: +{self.ratio:.3f} .*\n.* in fp32.*\n.* in fp16")
        self.assertEqual((text.count("GTX 970"), text.count("RTX 2080")), (1, 1))
        self.assertLessEqual(max(map(len, text.splitlines())), 100)
        self.assertLess(len(text.splitlines()), 30)
        self.assertAlmostEqual(
            self.json("compare", self.old, self.new)["overall_ratio"], self.ratio
        )
        layers = self.cnnbench("compare", self.old, self.new, "--layers").stdout
        self.assertEqual(len(re.findall("Base ms", layers)), 16)

    def test_the_report_and_its_chart_agree_with_compare(self):
        result = self.json("report", self.old, self.new)
        first, last = result["cards"]
        self.assertEqual((first["name"], last["reference"]), ("NVIDIA GeForce RTX 2080", True))
        self.assertAlmostEqual(first["overall_ratio"], self.ratio)
        self.assertAlmostEqual(first["images_per_joule_ratio"], self.ratio * 150 / 225)
        self.assertEqual({row["watts"] for row in result["configurations"]}, {150, 225})
        self.assertRegex(self.cnnbench("report", self.old).stdout, r"150 +[\d.]+ +71 +42%")
        chart = self.cnnbench("report", self.old, self.new, "--svg=-").stdout
        self.assertIn(f"RTX 2080 is {self.ratio:.2f} times as fast as", svg_text(chart))
        self.assertNotIn("desk", chart)

    def test_cards_that_share_no_precision_are_compared_by_their_work(self):
        runs = record(100), record(500, card="A100", precision="tf32")
        first, _ = self.json("report", save(self.folder / "r", *runs))["cards"]
        self.assertEqual(list(first["ratio_by_precision"]), ["tf32 against fp32"])

    def test_tf32_is_held_against_fp32_beside_a_shared_precision(self):
        old = save(self.folder / "a", record(100), record(150, precision="fp16"))
        runs = (record(s, card="A100", precision=p) for s, p in ((400, "tf32"), (1350, "fp16")))
        new = save(self.folder / "b", *runs)
        self.assertAlmostEqual(self.json("report", old, new)["cards"][0]["overall_ratio"], 6)
        self.assertAlmostEqual(self.json("compare", old, new)["overall_ratio"], 6)


class Inference(ProgramTest):
    def test_its_tables_have_no_backward_column(self):
        run = [f"--model={TINY}", "--device=cpu", "--num_batches=1", "--layers"]
        self.assertIn("Backward", self.cnnbench(*run).stdout)
        self.assertNotIn("Backward", self.cnnbench(*run, "--forward_only").stdout)
