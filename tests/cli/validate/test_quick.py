"""`quick` on the CPU."""

import json

from program import TINY, ProgramTest

QUICK = "quick", f"--model={TINY}", "--device=cpu", "--duration=0.01", "--num_intra_threads=1"


class Quick(ProgramTest):
    def test_the_screen_the_json_and_the_records_agree(self):
        text = self.cnnbench(*QUICK, "--out=out", "--json=out/all.json", "--label=mine").stdout
        result = json.loads((self.folder / "out" / "all.json").read_text())
        self.assertEqual(
            [row["precision"] for row in result["rows"]], result["check"]["precisions"]
        )
        self.assertEqual(result["rows"][0]["precision"], "fp32")
        for row in result["rows"]:
            name = f"tiny_b{row['batch_size']}_{row['precision']}_cpu_quick1.json"
            record = json.loads((self.folder / "out" / name).read_text())
            self.assertEqual(record["images_per_sec"], row["images_per_sec"])
            self.assertEqual(record["environment"]["label"], "mine")
            self.assertRegex(text, rf"\ntiny +{row['precision']} +{row['batch_size']} +\d")
        self.assertEqual((result["verdict"], result["bases"]), ("unknown", []))
        self.assertTrue(" ".join(text.split()).endswith(result["summary"]))
        self.assertNotIn("Times CPU", text)

        self.cnnbench(*QUICK, "--out=out", "--label=mine")
        report = self.json("report", "out")
        self.assertEqual(
            [row["runs"] for row in report["configurations"]], [2] * len(result["rows"])
        )
        self.assertEqual(report["unreadable"], [])
        self.assertEqual(self.json("compare", "out", "out")["verdict"], "same")
        self.assert_refused([*QUICK, "--out=out", f"--json=out/{name}"], "would replace")

    def test_a_batch_that_was_asked_for_is_not_cut(self):
        flags = [*QUICK, "--model=vgg16", "--batch_size=1000000"]
        self.assert_refused(flags, "no model fits", "The largest that fits", status=4)

    def test_bad_flags_are_refused_before_any_work(self):
        (self.folder / "file").touch()
        for flag, phrase in (
            ("--model=mlp,mlp", "two of the models"),
            ("--model=mlp,", "empty item"),
            ("--model=resnet5", "resnet50"),
            ("--duration=0", "--duration must be"),
            ("--device=reference", "reference"),
            ("--out=file", "cannot make the folder"),
            ("--precision=fp16", "not of 'cnnbench quick'"),
        ):
            self.assert_refused([*QUICK, flag], phrase)
