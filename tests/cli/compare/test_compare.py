import re

from program import TINY, ProgramTest
from records import record, repeats, save, telemetry


class Compare(ProgramTest):
    def sides(self, base, new):
        return save(self.folder / "base", *base), save(self.folder / "new", *new)

    def compare(self, base, new, *flags, status=0):
        return self.json("compare", *self.sides(base, new), *flags, status=status)

    def test_slower_exits_1_with_the_ratio_inside_its_interval(self):
        result = self.compare(repeats(100), repeats(90), status=1)
        row = result["configurations"][0]
        self.assertEqual(result["verdict"], "slower")
        self.assertAlmostEqual(row["ratio"], 0.9)
        self.assertTrue(0.89 < row["interval"][0] < 0.9 < row["interval"][1] < 0.91)

    def test_the_threshold_sets_what_is_the_same(self):
        sides = self.sides(repeats(100), repeats(110))
        self.assertEqual(self.json("compare", *sides)["verdict"], "faster")
        for threshold in ("15", "15%"):
            result = self.json("compare", *sides, f"--threshold={threshold}", "--strict")
            self.assertEqual(result["verdict"], "same")
        self.assert_refused(["compare", *sides, "--threshold=0.15"], "15% or 0.15%")
        self.assert_refused(["compare", *sides, "--threshold=-3"], "--threshold must be")

    def test_single_runs_are_undecided_and_say_what_would_decide(self):
        sides = self.sides([record(100, card="CPU")], [record(88, card="CPU")])
        text = self.cnnbench("compare", *sides, status=5).stdout
        self.assertIn("Verdict: undecided", text)
        self.assertIn("With no repeats, the interval assumes", text)
        self.assertRegex(text, r"sweep --repeat=\d+")
        self.cnnbench("compare", *sides, "--strict", status=1)
        wider = re.search(r"--threshold=\d+%", text)[0]
        self.assertEqual(self.json("compare", *sides, wider)["verdict"], "same")

    def test_a_configuration_that_is_missing_failed_or_cut_short_exits_1(self):
        failed = {**record(1, batch_size=32), "complete": False, "images_per_sec": 0}
        failed["failure"] = {"exit_status": 3, "message": "the GPU fell off the bus"}
        cut_short = {**record(100, batch_size=64), "complete": False}
        base = [record(100, batch_size=size) for size in (8, 16, 32, 64)]
        new = [base[0], base[2], failed, cut_short, record(100, batch_size=128)]
        rows = self.compare(base, new, status=1)["configurations"]
        self.assertEqual(
            {row["batch_size"]: row["verdict"] for row in rows},
            {8: "same", 16: "missing", 32: "failed", 64: "failed", 128: "unmatched"},
        )
        self.assertIn("fell off the bus", " ".join(rows[2]["notes"]))

    def test_a_still_slower_run_rescues_nothing(self):
        self.compare(repeats(1000, 5), [*repeats(800, 4), record(300)], status=1)

    def test_a_failed_configuration_that_the_base_lacks_fails(self):
        lost = record(1, model="other") | {"complete": False}
        lost["failure"] = {"exit_status": 3, "message": "the device was lost"}
        result = self.compare(repeats(100), [*repeats(100.1), lost], status=1)
        self.assertEqual(result["verdict"], "failed")

    def test_a_file_under_both_sides_counts_on_the_inner_one(self):
        base = save(self.folder / "all", *repeats(100, 5))
        new = save(base / "new", *repeats(80, 7))
        (row,) = self.json("compare", base, new, status=1)["configurations"]
        self.assertEqual((row["base"]["runs"], row["new"]["runs"]), (5, 7))
        (row,) = self.json("compare", new, base)["configurations"]
        self.assertEqual((row["base"]["runs"], row["new"]["runs"]), (7, 5))
        self.assertEqual(self.json("compare", base, base, "--strict")["verdict"], "same")

    def test_a_lost_card_is_not_hidden_by_the_other(self):
        second = record(100)
        second["device"]["index"] = 1
        rows = self.compare([record(100), second], [second], status=1)["configurations"]
        self.assertEqual([row["verdict"] for row in rows], ["missing", "same"])

    def test_different_work_exits_2_and_is_named(self):
        base = save(self.folder / "base.json", record(100))
        for change, phrase in [
            ({"model": "vgg16"}, "model 'resnet50' against 'vgg16'"),
            ({"batch_size": 64}, "batch size 8 against 64"),
            ({"forward_only": True}, "mode training against forward only"),
            ({"optimizer": "adam"}, "optimizer sgd against adam"),
        ]:
            new = save(self.folder / "new.json", record(100, **change))
            self.assert_refused(["compare", base, new], phrase)

    def test_cards_precisions_and_largest_batches_compare_and_are_labelled(self):
        base = record(100, card="GTX 970", batch_size=40, largest_batch=True)
        new = record(400, card="RTX 2080", batch_size=90, largest_batch=True, precision="fp16")
        text = self.cnnbench("compare", *self.sides([base], [new])).stdout
        for pattern in ("Base: +GTX 970, fp32", "New: +RTX 2080, fp16", "40 +-> +90", r"4\.000"):
            self.assertRegex(text, pattern)

    def test_the_slower_layer_is_first_with_its_engine_driver_and_clock(self):
        base = [{**run, "telemetry": telemetry(1500)} for run in repeats(100)]
        new = repeats(80, slow_layer="fc", driver="560.28")
        new = [{**run, "telemetry": telemetry(1200, ["power cap"])} for run in new]
        text = self.cnnbench("compare", *self.sides(base, new), status=1).stdout
        self.assertRegex(text, r"Engine\n  fc .* 100% +engine 1 -> engine 7\n")
        self.assertRegex(text, r"driver: +550.54 +-> +560.28")
        self.assertRegex(text, r"SM clock: +1498 MHz +-> +1198 MHz")
        self.assertRegex(text, r"throttling: +none +-> +power cap")
        self.assertNotIn("temperature", text)

    def test_delays_are_no_alarm_on_a_cpu_and_are_one_on_a_gpu(self):
        def delayed(runs):
            for run in runs:
                run["step_seconds"][::2] = [3 * step for step in run["step_seconds"][::2]]
                run["images_per_sec"] /= 2
            return runs

        for card, speed, verdict, ratio in [
            ("CPU", 100, "undecided", 1),
            ("CPU", 80, "slower", 0.8),
            ("Tesla P40", 100, "slower", 0.5),
        ]:
            base = save(self.folder / f"{card} {speed} base", *repeats(100, card=card))
            new = save(self.folder / f"{card} {speed} new", *delayed(repeats(speed, card=card)))
            result = self.json("compare", base, new, status=1 if verdict == "slower" else 5)
            (row,) = result["configurations"]
            self.assertEqual((row["verdict"], row["by_quick_steps"]), (verdict, card == "CPU"))
            self.assertAlmostEqual(row["ratio"], ratio, delta=0.01)

    def test_layers_fused_on_one_side_share_a_row(self):
        new = record(80, slow_layer="conv1")
        new["layers"][0]["name"] = "conv1+bn1"
        new["layers"][1]["name"] = "relu1"
        first = self.compare([record(100)], [new], status=1)["configurations"][0]["layers"][0]
        self.assertEqual(first["name"], "conv1+bn1+relu1")
        self.assertAlmostEqual(first["base_seconds"], 0.056)
        self.assertAlmostEqual(first["new_seconds"], 0.076)

    def test_corrupt_and_newer_files_are_named_and_the_rest_are_read(self):
        base, new = self.sides(repeats(100), repeats(101))
        (new / "torn.json").write_text('{"format": 1, "conf')
        (new / "future.json").write_text('{"format": 2}')
        self.cnnbench("compare", base, new, status=1)
        result = self.cnnbench("compare", new, base)
        self.assertRegex(result.stderr, r"future.json.*newer cnnbench.*\n.*torn.json")
        self.assertIn("Verdict: same", result.stdout)
        self.cnnbench("compare", new, base, "--strict", status=1)
        self.assert_refused(["compare", base, new / "torn.json"], "torn.json")
        self.assert_refused(["compare", base, "absent"], "'absent'")
        self.assert_refused(["compare", base, new, f"--json={base}/0.json"], "would replace")


class Baseline(ProgramTest):
    RUN = (f"--model={TINY}", "--device=cpu", "--batch_size=2", "--num_batches=4")

    def baseline(self, speed, card="CPU", **config):
        config = {"model": "tiny", "data_name": "custom", "batch_size": 2, **config}
        return f"--baseline={save(self.folder / 'base', record(speed, card=card, **config))}"

    def test_a_slower_run_exits_1_and_still_writes_its_record(self):
        result = self.json(*self.RUN, self.baseline(1e14), status=1)
        self.assertTrue(result["complete"])
        self.assertTrue(result["layers"])

    def test_a_faster_run_exits_0(self):
        self.assertIn("Verdict: faster", self.cnnbench(*self.RUN, self.baseline(1e-9)).stdout)

    def test_it_repeats_a_bounded_number_of_times_while_undecided(self):
        self.baseline(1e-2)
        flags = (*self.RUN, self.baseline(1e15), "--max_runs=3")
        text = self.cnnbench(*flags, status=5).stdout
        self.assertEqual(re.findall(r"Undecided, so run (\d)", text), ["2", "3"])
        self.assertEqual(text.count("total images/sec"), 1)
        self.cnnbench(*flags, "--strict", status=1)

    def test_a_cpu_run_fails_against_a_gpu_however_slow(self):
        self.assert_refused([*self.RUN, self.baseline(1e-9, card="GTX 970")], "GTX 970", status=1)

    def test_validate_names_what_it_left_out_and_fails_a_cpu_against_a_gpu(self):
        validate = ["validate", *self.RUN[:2], "--duration=0", "--memory_fraction=0.001"]
        self.baseline(1e-9, card="GTX 970", batch_size=4)
        result = self.json(*validate, self.baseline(1e-9, card="GTX 970"), status=1)
        self.assertRegex(result["summary"], "^FAIL: baseline: .*ran on a GPU")
        checks = self.json(*validate, self.baseline(1e-9))["checks"]
        self.assertRegex("\n".join(check["detail"] for check in checks), "Left out.*batch 4")

    def test_mistakes_are_refused_before_the_run(self):
        flag = self.baseline(100, batch_size=4)
        self.assert_refused([*self.RUN, flag], "batch size 4 against 2")
        self.assert_refused([*self.RUN, flag, "--json=base/0.json"], "would replace")
        self.assert_refused([*self.RUN, "--baseline=absent.json"], "absent.json")
        self.assert_refused([*self.RUN, "--strict"], "--strict needs --baseline")
