"""Each flag of tf_cnn_benchmarks gets its treatment, however it is spelled."""

import csv
import random
import re
import shlex
from pathlib import Path

from program import TINY, ProgramTest, not_under_wine

with open((Path(__file__).parents[1] / "tf_flags.tsv"), encoding="utf-8") as table:
    FLAGS = list(csv.DictReader(table, delimiter="\t"))

BRIEF = f"--model={TINY}", "--device=cpu", "--num_batches=1", "--num_warmup_batches=0"


def treated(*treatments):
    return [row for row in FLAGS if row["treatment"] in treatments]


def in_use(row):
    """The flag with a value other than its default."""
    value = {"boolean": row["default"] != "True", "integer": 3, "float": 0.5}.get(row["type"], "x")
    return f"--{row['flag']}={value}"


class FlagTest(ProgramTest):
    def config(self, *arguments, **environment):
        return self.json(*BRIEF, *arguments, **environment)["config"]


class Treatments(FlagTest):
    def test_every_flag_is_accepted_at_its_default(self):
        with_default = [r for r in FLAGS if r["default"] or r["type"] in ("string", "list", "enum")]
        words = [f"--{row['flag']}={row['default']}" for row in with_default]
        self.assertEqual(self.json(*words, *BRIEF)["config"], self.config())

    def test_ignored_flags_change_nothing_and_are_named_in_one_line(self):
        rows = treated("ignore", "unwritten")
        self.assertEqual(self.config(*map(in_use, rows)), self.config())
        (line,) = self.cnnbench(*BRIEF, *map(in_use, rows)).stderr.splitlines()
        named = dict(re.findall(r"--(\w+)( \(its file is not written\))?", line))
        self.assertEqual(
            {name: bool(remark) for name, remark in named.items()},
            {row["flag"]: row["treatment"] == "unwritten" for row in rows},
        )
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_an_ignored_flag_still_needs_a_value_of_its_type(self):
        self.assert_refused(["--xla=perhaps"], "true or false")
        self.assert_refused(["--num_inter_threads", "--xla"], "needs a value")

    def test_refused_flags_give_a_reason(self):
        for row in treated("refuse"):
            with self.subTest(row["flag"]):
                self.assert_refused([in_use(row)], f"--{row['flag']} is not supported", "': ")
        self.assert_refused(["--job_name=worker"], "mpirun")

    def test_full_help_lists_the_honoured_flags_and_no_other(self):
        listed = set(re.findall(r"^  --(\w+)", self.cnnbench("--helpfull").stdout, re.MULTILINE))
        honoured = {row["flag"] for row in treated("honour")} - {"learning_rate"}
        self.assertEqual(listed & {row["flag"] for row in FLAGS}, honoured)

    def test_help_is_short(self):
        lines = self.cnnbench("--eval", "--help").stdout.splitlines()
        self.assertLess(len(lines), 60)
        self.assertLessEqual(max(map(len, lines)), 100)

    def test_help_opens_with_five_examples_that_are_understood(self):
        examples = self.cnnbench("--help").stdout.split("\n\n")[1].splitlines()
        self.assertEqual((examples[0], len(examples)), ("Examples:", 6))
        for line in examples[1:]:
            self.cnnbench(*line.split("  cnnbench ")[1].split(), "--help")

    def test_help_is_a_command(self):
        for name in [], ["sweep"]:
            wanted = self.cnnbench(*name, "--help").stdout
            self.assertEqual(self.cnnbench("help", *name).stdout, wanted)
        self.assert_refused(["help", "swep"], "Did you mean 'sweep'?")
        self.assert_refused(["help", "sweep", "plan"], "one command")

    def test_only_a_run_without_a_model_points_to_quick(self):
        self.assertIn("'cnnbench quick'", self.cnnbench(*BRIEF[1:], "--batch_size=1").stdout)
        self.assertNotIn("quick", self.cnnbench(*BRIEF).stdout)

    def test_a_clusters_line_gets_the_mpirun_command_for_its_workers(self):
        cluster = "--job_name=ps", "--ps_hosts=ps:1", "--worker_hosts=a:1,b:1,a:2", "--task_index=0"
        flags = "--num_gpus=4", "--variable_update=distributed_replicated", "--xla"
        kept = "--model=resnet50", "--label=it's; mine"
        message = self.cnnbench(*cluster, *flags, *kept, status=2).stderr
        start = shlex.split("mpirun -np 12 -H a:8,b:4 --bind-to none cnnbench")
        self.assertEqual(
            shlex.split(message.splitlines()[-1]), [*start, *kept, "--variable_update=horovod"]
        )
        self.assertNotIn("-np", self.cnnbench("check", *cluster, status=2).stderr)

    def test_check_and_plan_take_the_same_flags(self):
        for command in "check", "plan":
            flags = f"--model={TINY}", "--device=cpu", "--xla", "--num_gpus=1", "--adam_beta1=.5"
            self.assertIn("--xla", self.cnnbench(command, *flags).stderr)
        self.assert_refused(["models", "--xla"], "unknown flag")

    def test_another_command_says_that_it_ignores_the_benchmarks_own_flags(self):
        flags = "--train_dir=saved", "--xla", "--num_eval_batches=2", "--distortions"
        self.assertEqual(
            self.cnnbench("plan", *BRIEF[:2], *flags).stderr.splitlines(),
            [
                "cnnbench: ignoring what only concerns TensorFlow: --xla",
                (
                    "cnnbench: ignoring what only the benchmark itself uses: "
                    "--distortions, --num_eval_batches, --train_dir"
                ),
            ],
        )

    def test_check_gives_no_verdict_on_a_checkpoint_that_it_did_not_read(self):
        self.cnnbench(*BRIEF, "--train_dir=saved")
        check = "check", *BRIEF[:2], "--forward_only"
        self.assert_refused([*check, "--train_dir=saved"], "--train_dir", "reads no checkpoint")
        self.assertIn("PASS", self.cnnbench(*check, "--train_dir=").stdout)

    def test_a_gpu_is_named_by_one_number(self):
        self.assert_refused(["--gpu_indices=x"], "--gpu_indices must be a whole number")
        self.assert_refused(["--gpu_indices=1", "--device=gpu:0"], "disagree")

    def test_a_flag_with_no_effect_is_noted(self):
        self.assertNotIn("no effect", self.cnnbench(*BRIEF).stdout)
        for flag in (
            "--num_learning_rate_warmup_epochs=5",
            "--resnet_base_lr=0.1",
            "--fp16_enable_auto_loss_scale",
            "--gpu_indices=1",
            "--gpu_memory_frac_for_testing=0.5",
        ):
            self.assertIn("no effect", self.cnnbench(*BRIEF, flag).stdout)


class Spellings(FlagTest):
    def test_values(self):
        for words in (
            ["--batch_size=3"],
            ["--batch_size", "3"],
            ["-batch_size", "3"],
            ["--batch-size=3"],
            ["--batch_size=9", "--batch_size=3"],
            ["\u2013batch_size=3"],
            ["\u2014batch_size", "3"],
            ["\u2013-batch\u2011size=3"],
            ["--batch_size=\u201c3\u201d"],
            ["--batch_size", "\u20183\u2019"],
            ["\u201d--batch_size=3\u201d"],
            ["--batch_size\u00a03"],
            ["--xla\u00a0\u2013batch_size=3\u00a0", "\u00a0"],
            ["--optimizer=sgd\u202f--batch_size\u00a03\u00a0--xla"],
            [" --batch_size=3"],
            ["--batch_size=3\r"],
        ):
            with self.subTest(words):
                self.assertEqual(self.config(*words)["batch_size"], 3)
        self.assertEqual(self.config("--weight_decay=1e\u20134")["weight_decay"], 1e-4)
        self.assertEqual(self.config("--learning_rate", ".25")["init_learning_rate"], 0.25)

    def test_booleans(self):
        for value in "", "=True", "=t", "=1", "=TRUE":
            self.assertTrue(self.config(f"--forward_only{value}")["forward_only"])
        for off in "--noforward_only", "--forward_only=false", "-forward_only=0":
            self.assertFalse(self.config("--forward_only", off)["forward_only"])
        self.config("--eval", "--noeval")
        self.assert_refused(["--forward_only", "False"], "write --forward_only=False")
        self.assert_refused(["--xla", "True"], "write --xla=True")
        self.assert_refused(["--noxla=True"], "takes no value")

    def test_a_files_name_is_left_alone(self):
        for name in "a\u2013b.json", "9\u202fAM.json", "run -x.json", "it\u2019s.json":
            self.cnnbench(*BRIEF, f"--json={name}")
            self.assertTrue((self.folder / name).exists(), name)
        self.cnnbench(*BRIEF, "--json=\u201cmy", "run.json\u201d")
        self.assertTrue((self.folder / "my run.json").exists())

    def test_any_mixture_of_marks_is_read_or_refused_in_one_line(self):
        marks = ["-", "\u2013", "=", "\u201c", "\u201d", "\u00a0", " ", "xla", "no", "t", "\n"]
        chance = random.Random(1)
        for _ in range(100):
            words = ["".join(chance.choices(marks, k=chance.randrange(6))) for _ in range(3)]
            with self.subTest(words):
                result = self.cnnbench(*words, "--batch_size=-1", status=2)
                self.assertEqual(len(result.stderr.splitlines()), 1)


class FlagFiles(FlagTest):
    TEXT = (
        '# timing\n\n--batch_size=3\n  // more\n--optimizer "adam" \\\n--xla \u2013weight_decay 0\n'
    )

    def write(self, name, text, encoding="utf-8"):
        (self.folder / name).write_bytes(text.encode(encoding))

    def test_it_reads_alike_however_it_was_saved(self):
        wanted = self.config("--batch_size=3", "--optimizer=adam", "--weight_decay=0")
        for encoding in "utf-8", "utf-8-sig", "utf-16":
            for ending in "\n", "\r\n", "\r":
                with self.subTest(encoding, ending=ending):
                    self.write("flags", self.TEXT.replace("\n", ending), encoding)
                    self.assertEqual(self.config("--flagfile=flags"), wanted)

    def test_any_line_end_ends_a_comment(self):
        self.write("flags", "# one\r--batch_size=3\n# two\r\n--optimizer=adam")
        config = self.config("--flagfile=flags")
        self.assertEqual((config["batch_size"], config["optimizer"]), (3, "adam"))

    @not_under_wine("HOME")
    def test_its_flags_stand_where_it_is_named(self):
        self.write("inner", "--batch_size=3")
        self.write("outer", "--batch_size=2\n--flagfile=~/inner")
        home = {"HOME": str(self.folder)}
        self.assertEqual(self.config("-flagfile", "outer", **home)["batch_size"], 3)
        self.assertEqual(self.config("--flagfile=inner", "--batch_size=5")["batch_size"], 5)

    def test_a_fault_is_named_with_its_line(self):
        self.write("flags", "--xla\r\n\r\n--batch_sise=3\r\n")
        self.assert_refused(["--flagfile=flags"], "'flags', line 3", "'--batch_size'")
        self.assert_refused(["--flagfile=absent"], "cannot read 'absent'")
        self.assert_refused(["--flagfile="], "needs a value")

    def test_limits(self):
        self.write("loop", "--flagfile=loop")
        self.assert_refused(["--flagfile=loop"], "more than 8 deep")
        self.write("empty", "")
        self.write("wide", "--flagfile=empty\n" * 64)
        self.assert_refused(["--flagfile=wide"], "more than 64")
        self.write("large", "--xla\n" * 11000)
        self.assert_refused(["--flagfile=large"], "64.0 KiB")
