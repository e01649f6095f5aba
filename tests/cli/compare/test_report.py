import csv
import io
import json
import re
import subprocess

from program import PROGRAM, TOP, ProgramTest, not_under_wine
from records import HOSTILE, record, repeats, save


class Report(ProgramTest):
    def report(self, flag, *records):
        return self.cnnbench("report", save(self.folder / "runs", *records), flag).stdout

    def test_a_row_counts_the_runs_with_the_newest_software(self):
        old, new = repeats(100), repeats(50, count=3, driver="560", day=2)
        (row,) = csv.DictReader(io.StringIO(self.report("--csv=-", *new, *old)))
        self.assertEqual(row["runs"], "3")
        self.assertAlmostEqual(float(row["images_per_sec"]), 49.95, places=2)
        self.assertIn("6 earlier runs with other software", row["remark"])

    def test_csv_tells_real_data_from_synthetic(self):
        real = record(1)
        real["config"]["data_dir"] = "images"
        rows = csv.DictReader(io.StringIO(self.report("--csv=-", record(1), real)))
        self.assertEqual(sorted(row["real_data"] for row in rows), ["false", "true"])

    def test_names_stay_text_in_csv(self):
        (row,) = csv.DictReader(io.StringIO(self.report("--csv=-", record(1, model=HOSTILE))))
        self.assertEqual(row["model"], "'" + HOSTILE)

    def test_names_stay_text_in_markdown(self):
        _, _, row = self.report("--markdown=-", record(1, model=HOSTILE)).splitlines()
        self.assertEqual(len(re.findall(r"(?<!\\)\|", row)), 8)
        self.assertNotRegex(row, r"<|(?<!\\)[*\[]|\x1b")

    def test_names_stay_text_in_the_page_and_on_the_terminal(self):
        self.assertNotIn("\x1b", self.report("--html=page.html", record(1, model=HOSTILE)))
        page = (self.folder / "page.html").read_text()
        data = re.search(r'type="application/json">([^<]*)</script>', page)[1]
        self.assertEqual(json.loads(data)["rows"][0]["model"], HOSTILE)
        self.assertEqual(page.count("</script>"), 2)

    def test_published_figures_show_for_the_same_card_model_and_precision_only(self):
        card = "NVIDIA GeForce RTX 2080"
        others = [
            record(1, card=card + " SUPER"),
            record(1, card=card, precision="fp16"),
            record(1, card=card, model="vgg19"),
            record(1, card=card, forward_only=True),
        ]
        self.assertNotIn("Published", self.report("--markdown=-", *others))
        text = self.report("--markdown=-", record(1, card=card))
        self.assertRegex(text, r"(?s)Published by others.*\| 213 \|.*lambdalabs.com")
        self.assertNotIn("| 294 |", text)

    def test_no_output_replaces_a_record_or_another_output(self):
        run = save(self.folder / "run.json", record(1))
        self.assert_refused(["report", "--csv", run, run], "--csv=FILE")
        self.assert_refused(["report", run, f"--json={run}"], "would replace")
        self.assert_refused(["report", run, "--csv=a", "--html=./a"], "both name")
        self.assert_refused(["report", run, "--html=absent/a.html"], "cannot write")
        self.assert_refused(["report"], "needs records")

    def test_a_record_of_an_earlier_release_opens_whole(self):
        path = TOP / "tests" / "cli" / "released" / "format1_resnet50.json"
        stored = json.loads(path.read_text())
        (row,) = self.json("report", path)["configurations"]
        self.assertEqual((row["model"], row["batch_size"], row["num_devices"]), ("resnet50", 8, 1))
        for key in "images_per_sec", "peak_memory_bytes":
            self.assertEqual(row[key], stored[key])

    @not_under_wine("LF line ends")
    def test_the_index_of_results_is_up_to_date(self):
        script = TOP / "scripts" / "index_results"
        environment = {**self.environment, "CNNBENCH": str(PROGRAM)}
        index = subprocess.run([script, "-"], env=environment, capture_output=True, check=True)
        self.assertEqual(index.stderr, b"")
        self.assertEqual(index.stdout, (TOP / "results" / "README.md").read_bytes())
