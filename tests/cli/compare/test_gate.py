"""No regression exits 0, and different work is never mixed. All records are invented."""

import csv
import io
import json
import subprocess
import time

from images import write_model
from onnx_files import node, onnx_model, tensor
from program import TINY, ProgramTest
from records import fleet, on, record, repeats, save

RUN = ["--device=cpu", "--num_batches=1", "--num_warmup_batches=0"]


def days_ago(days):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 86400 * days))


def nights(speeds, last=1, **details):
    """One machine's runs, a night apart. The newest is `last` days old."""
    runs = [on(record(speed + n / 100, **details), "h") for n, speed in enumerate(speeds)]
    for age, run in enumerate(reversed(runs)):
        run["environment"]["date"] = days_ago(last + age)
    return runs


def verdict(host, outcome, days):
    return {
        "format": 1,
        "environment": {"host": host, "date": days_ago(days)},
        "verdict": outcome,
        "summary": f"{outcome}: heat",
        "device": {"kind": "gpu", "name": "Tesla P40"},
        "checks": [{"name": "heat", "status": outcome, "detail": "hot"}],
    }


class Gate(ProgramTest):
    def compare(self, base, new, *flags, status):
        sides = save(self.folder / "base", *base), save(self.folder / "new", *new)
        return self.json("compare", *sides, *flags, status=status)

    def test_a_busy_cpu_may_be_undecided_but_is_no_pass(self):
        slow = [run | {"cpu_wait_share": 0.9} for run in repeats(2, 5, card="CPU")]
        result = self.compare(repeats(100, 5, card="CPU"), slow, status=5)
        self.assertEqual(result["verdict"], "undecided")
        self.assertIn("looks slower", self.cnnbench("compare", "base", "new", status=5).stdout)
        self.cnnbench("compare", "base", "new", "--strict", status=1)

    def test_the_newest_two_runs_are_no_strays(self):
        result = self.compare(nights([100] * 5, 9), nights([100, 100, 100, 10, 10]), status=5)
        self.assertIn("newest two runs", result["configurations"][0]["notes"][0])

    def test_the_newest_run_alone_is_forgiven(self):
        self.compare(nights([100] * 5, 9), nights([100, 100, 100, 100, 10]), status=0)

    def test_a_machine_is_judged_by_its_newest_nights(self):
        result = self.compare(nights([100] * 5, 99), nights([100] * 57 + [80] * 3), status=1)
        (row,) = result["configurations"]
        self.assertEqual((row["verdict"], row["new"]["runs"]), ("slower", 5))
        self.assertIn("New: 55 older runs are not counted", row["notes"])

    def test_runs_dated_in_the_future_hide_nothing(self):
        self.compare(nights([100] * 5, 99), nights([100] * 9, -999) + nights([80] * 5), status=1)

    def test_the_base_is_its_newest_driver(self):
        base = nights([60] * 6, 20, driver="470") + nights([100] * 2, 10)
        (row,) = self.compare(base, nights([80] * 5), status=1)["configurations"]
        self.assertEqual((row["verdict"], row["base"]["runs"]), ("slower", 2))

    def test_earlier_nights_do_not_stand_in_for_runs_that_have_stopped(self):
        base = save(self.folder / "base", *nights([100] * 5, 99))
        later = {"cpu": {"card": "CPU"}, "half": {"precision": "fp16"}, "one": {"batch_size": 1}}
        for name, details in later.items():
            for count in 1, 50:
                runs = nights([100] * count, 11) + nights([2] * 10, **details)
                new = save(self.folder / f"{name}{count}", *runs)
                self.assertEqual(self.json("compare", base, new, status=1)["verdict"], "missing")
        other = save(self.folder / "other", *repeats(100))
        said = self.cnnbench("compare", other, "cpu50", status=1).stdout
        self.assertIn(f"no result since {days_ago(11)[:10]}", said)

    def test_a_machine_that_has_stopped_is_missing(self):
        def machine(host, count, last):
            return [on(run, host) for run in nights([100] * count, last)]

        base = machine("a", 5, 99) + machine("b", 5, 99)
        result = self.compare(base, machine("a", 50, 1) + machine("b", 20, 30), status=1)
        self.assertEqual(result["verdict"], "missing")
        self.assertRegex(" ".join(result["configurations"][0]["notes"]), r"again: b\.")
        for name, runs in (
            ("one_night_late", machine("a", 50, 1) + machine("b", 20, 2)),
            ("once_each", machine("a", 1, 1) + machine("b", 1, 9)),
            ("a_retry", machine("a", 1, 1) + machine("a", 1, 9) + machine("b", 1, 9)),
        ):
            self.cnnbench("compare", "base", save(self.folder / name, *runs))

    def test_a_new_folder_of_torn_files_alone_fails(self):
        save(self.folder / "base", record(100))
        (save(self.folder / "new") / "died.json").write_text("{")
        self.assertIn("died.json", self.cnnbench("compare", "base", "new", status=1).stderr)
        self.cnnbench("compare", "new", "base", status=2)

    def test_once_a_machine_ran_again_the_others_must(self):
        result = self.compare(fleet([100] * 10), fleet([100.5]), status=1)
        self.assertEqual(result["verdict"], "missing")

    def test_a_baseline_judges_only_its_own_machine(self):
        run = self.json(*RUN, f"--model={TINY}", "--label=a")
        slow = json.dumps(run | {"images_per_sec": 1e-3})
        save(self.folder / "base", json.loads(slow), on(json.loads(slow), "b", label="b"))
        self.cnnbench(*RUN, f"--model={TINY}", "--label=a", "--baseline=base")

    def test_a_torn_file_fails_the_new_side_and_a_summary_does_not(self):
        self.compare(repeats(100), repeats(101), status=0)
        self.cnnbench("report", "new", "--json=new/summary.json")
        self.cnnbench("compare", "base", "new")
        (self.folder / "new" / "torn.json").write_text('{"format": 1, "conf')
        self.assertEqual(self.json("compare", "base", "new", status=1)["verdict"], "failed")

    def test_other_training_flags_are_named(self):
        base = repeats(100, optimizer="momentum", momentum=0.9, weight_decay=0)
        new = repeats(101, optimizer="momentum", momentum=0.5, weight_decay=1, gradient_clip=2)
        (row,) = self.compare(base, new, status=0)["configurations"]
        self.assertEqual(
            {each["what"]: (each["base"], each["new"]) for each in row["differences"]},
            {
                "momentum": ("0.9", "0.5"),
                "weight_decay": ("0", "1"),
                "gradient_clip": ("not set", "2"),
            },
        )


class Reports(ProgramTest):
    def test_a_pass_from_the_future_hides_no_failure_and_odd_dates_are_marked(self):
        dated = ("n1", "pass", -3650), ("n1", "fail", 0), ("n2", "pass", 400), ("n3", "pass", 0)
        folder = save(self.folder / "v", *(verdict(*each) for each in dated))
        machines = {each["name"]: each for each in self.json("report", folder)["machines"]}
        self.assertEqual(machines["n1"]["verdict"], "fail")
        self.assertIn("future", machines["n1"]["date_warning"])
        self.assertEqual([machines[n]["date_warning"] for n in ("n2", "n3")], ["400 days old", ""])
        self.assertIn("400 days old", self.cnnbench("report", folder).stdout)

    def test_every_form_names_a_torn_file_without_its_path(self):
        folder = save(self.folder / "private", verdict("n1", "pass", 1), *fleet([100]))
        (folder / "today.json").write_text(json.dumps(verdict("n1", "fail", 0))[:90])
        for form in "json", "markdown", "html", "csv", "machines_csv":
            text = self.cnnbench("report", folder, f"--{form}=-").stdout
            self.assertIn("today.json", text, form)
            self.assertNotIn("private", text, form)
        self.assertIn("left out: 1", self.cnnbench("report", folder, "--svg=-").stdout)

    def test_a_change_of_writing_direction_is_escaped(self):
        folder = save(self.folder / "runs", *fleet([100, 101], card="a\u202eb"))
        for flags in [], ["--markdown=-"], ["--svg=-"]:
            text = self.cnnbench("report", folder, *flags).stdout
            self.assertIn("u202e", text)
            self.assertNotIn("\u202e", text)


class Failures(ProgramTest):
    def written(self, name):
        return (self.folder / name).read_text()

    def test_a_failure_replaces_an_earlier_verdict(self):
        outputs = "--json=v.json", "--prometheus=v.prom", "--junit=v.xml"
        self.cnnbench("doctor", "--device=cpu", *outputs)
        self.cnnbench("validate", "--baseline=absent", "--label=n1", *outputs, status=2)
        self.assertEqual(json.loads(self.written("v.json"))["verdict"], "fail")
        self.assertRegex(self.written("v.prom"), r"(?m)^cnnbench_validate_passed 0$")
        self.assertRegex(self.written("v.xml"), "<failure .*absent")
        self.assertIn("absent", self.written("v.json"))
        (machine,) = self.json("report", "v.json")["machines"]
        self.assertEqual((machine["name"], machine["verdict"]), ("n1", "fail"))

    def test_a_diverged_run_replaces_an_earlier_record(self):
        run = [*RUN, f"--model={TINY}"]
        for name in "base.json", "r.json":
            self.cnnbench(*run, f"--json={name}")
        wild = "--num_batches=50", "--learning_rate=1e6", "--weight_decay=1000"
        self.cnnbench(*run, *wild, "--json=r.json", status=1)
        failure = json.loads(self.written("r.json"))["failure"]
        self.assertEqual(failure["exit_status"], 1)
        self.assertIn("loss", failure["message"])
        self.assertEqual(self.json("compare", "base.json", "r.json", status=1)["verdict"], "failed")

    def test_a_killed_command_leaves_no_earlier_result(self):
        run = [*RUN, f"--model={TINY}"]
        (self.folder / "base").mkdir()
        self.cnnbench(*run, "--json=base/0.json")
        endless = "--num_batches=1000000"
        for line in (
            [*run, endless],
            [*run, endless, "--baseline=base"],
            ["sweep", *run[:1], f"--model={TINY}", endless, "--out=base"],
        ):
            with self.subTest(line):
                (self.folder / "r.json").write_text(self.written("base/0.json"))
                words = [self.program, *line, "--json=r.json"]
                options = {"cwd": self.folder, "env": self.environment}
                with subprocess.Popen(words, stdout=subprocess.DEVNULL, **options) as process:
                    deadline = time.monotonic() + 60
                    while "finished" not in self.written("r.json") and time.monotonic() < deadline:
                        time.sleep(0.05)
                    self.assertIsNone(process.poll())
                    process.kill()
                self.assertIn("has not finished", self.written("r.json"))
                verdict = self.json("compare", "base/0.json", "r.json", status=1)["verdict"]
                self.assertEqual(verdict, "failed")

    def test_a_failure_replaces_a_result_among_the_inputs_and_an_earlier_table(self):
        sides = save(self.folder / "base", record(100)), save(self.folder / "new", record(101))
        self.cnnbench("compare", *sides, "--json=new/result.json")
        self.cnnbench("compare", "absent", "new", "--json=new/result.json", status=2)
        self.assertEqual(json.loads(self.written("new/result.json"))["verdict"], "failed")
        forms = [f"--{form}={form}" for form in ("markdown", "csv", "html", "svg")]
        self.cnnbench("report", "base", *forms)
        self.cnnbench("report", "private/absent", *forms, status=2)
        for form in forms:
            self.assertRegex(self.written(form.split("=")[1]), "FAIL.* cannot read [^/]*absent")

    def test_an_output_that_cannot_be_written_leaves_no_pass_in_the_others(self):
        runs = save(self.folder / "runs", *nights([100] * 5))
        for line in ["compare", runs, runs], ["trend", runs]:
            self.cnnbench(*line, "--json=r.json")
            self.cnnbench(*line, "--json=r.json", "--markdown=absent/r.md", status=2)
            self.assertEqual(json.loads(self.written("r.json"))["verdict"], "failed")

    def test_the_outputs_for_ci_say_why_a_baseline_does_not_suit(self):
        save(self.folder / "base", record(100))
        outputs = "--junit=r.xml", "--markdown=r.md"
        self.cnnbench(*RUN, f"--model={TINY}", "--baseline=base", *outputs, status=2)
        for name in "r.xml", "r.md":
            self.assertIn("different work", self.written(name))

    def test_a_failure_replaces_no_input(self):
        save(self.folder / "base", record(100))
        before = self.written("base/0.json")
        for early in [], ["--stop_at_top_1_accuracy=0.5"]:
            self.cnnbench(*RUN, *early, "--baseline=base", "--json=base/0.json", status=2)
        (self.folder / "notes").write_text("mine")
        self.cnnbench(*RUN, "--model=absent", "--json=notes", status=2)
        self.assertEqual((self.written("base/0.json"), self.written("notes")), (before, "mine"))


class SameWork(ProgramTest):
    def write_onnx(self, activation):
        nodes = [node(activation, "x", "z"), node("Flatten", "z", "f"), node("MatMul", "f w", "y")]
        weights = tensor("w", [12, 2], [0.5] * 24)
        (self.folder / "model.onnx").write_bytes(onnx_model(nodes, [weights]))

    def works_in(self, *paths):
        rows = csv.DictReader(io.StringIO(self.cnnbench("report", *paths, "--csv=-").stdout))
        return [row["work"] for row in rows]

    def test_two_graphs_with_equal_counts_are_different_work(self):
        for name in "Relu", "Tanh":
            self.write_onnx(name)
            self.cnnbench(*RUN, "--model=model.onnx", f"--json={name}.json")
        self.assert_refused(["compare", "Relu.json", "Tanh.json"], "different work", "graph")
        self.assertEqual(len(set(self.works_in("Relu.json", "Tanh.json"))), 2)

    def test_a_record_without_a_hash_pairs_and_repeats_by_its_counts(self):
        new = self.json(*RUN, f"--model={TINY}")
        counts = {key: new["model"][key] for key in ("parameters", "forward_macs")}
        save(self.folder / "new.json", new)
        save(self.folder / "old.json", new | {"model": counts, "images_per_sec": 1e-3})
        self.cnnbench("compare", "old.json", "new.json")
        self.assertEqual(len(self.works_in("old.json", "new.json")), 1)

    def test_a_sweep_refuses_a_model_file_that_was_edited(self):
        sweep = ["sweep", *RUN, "--model=model.onnx", "--repeat=1", "--out=runs"]
        self.write_onnx("Relu")
        self.cnnbench(*sweep)
        self.write_onnx("Tanh")
        self.assert_refused(sweep, "not a run of this sweep", "graph")

    def test_the_shape_of_the_input_tells_rows_apart(self):
        for name, shape in ("a", (3, 5, 1)), ("b", (5, 3, 1)):
            write_model(
                self.folder / "m.json", 2, shape, [{"name": "p", "type": "global_avg_pool"}]
            )
            self.cnnbench(*RUN, "--model=m.json", f"--json={name}.json")
        self.assertEqual(
            self.works_in("a.json", "b.json"), ["m of input 3x5x1", "m of input 5x3x1"]
        )
        self.assertIn("m of input 5x3x1", self.cnnbench("report", "a.json", "b.json").stdout)
        for size in 4, 6:
            self.cnnbench(*RUN, "--model=m.json", f"--image_size={size}", f"--json={size}.json")
        self.assertEqual(self.works_in("4.json", "6.json"), ["m at 4x4", "m at 6x6"])
