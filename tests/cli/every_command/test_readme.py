import re

from manual import ManualTest, command_lines, read_line
from program import TINY, TOP

PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
# The later of two values wins.
SHRINKING = [
    "--num_batches=2",
    "--num_warmup_batches=0",
    "--batch_size=2",
    "--repeat=1",
    "--iterations=1",
    "--duration=0.1",
    "--memory_fraction=0.001",
]


def shrinking_flags(line, listed):
    given = " ".join(line.arguments)
    flags = [flag for flag in SHRINKING if f"  {flag.split('=')[0]}=" in listed]
    if "--num_batches=2" in flags:  # a run takes only one of the flags that set its length
        unwanted = "--num_batches" if "--duration" in given else "--duration"
        flags = [flag for flag in flags if not flag.startswith(unwanted)]
    if "--num_epochs" in given:
        flags = [flag.replace("--num_batches=2", "--num_epochs=0.0001") for flag in flags]
    if "  --threshold=" in listed and re.search("^compare|--baseline", given):
        flags.append("--threshold=99")  # such short runs scatter
    runs_many_models = (
        line.arguments[:1] in (["sweep"], ["quick"]) or line.program == "cnnbench-micro"
    )
    return flags + ([f"--model={TINY}"] if runs_many_models and "--model" not in given else [])


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


class Manual(ManualTest):
    def test_the_commands_of_the_readme_run(self):
        self.run_readme(shrinking_flags)

    def test_every_command_in_a_block_is_understood(self):
        for page in PAGES:
            for line in command_lines(page):
                with self.subTest(page=page.name, line=line.text):
                    if line.program:
                        self.help_of(line)
                    for script in re.findall(r"(?<![\w/])scripts/[\w.]+", line.text):
                        self.assertTrue((TOP / script).exists())

    def test_every_flag_of_a_command_in_the_text_exists(self):
        commands = "|".join(re.findall(r"^  ([a-z]+)  ", self.cnnbench("--help").stdout, re.M))
        for page in PAGES:
            spans = re.findall(rf"`(?:cnnbench |(?=(?:{commands}) ))([^`\n]*)`", page.read_text())
            for span in spans:
                with self.subTest(page=page.name, span=span):
                    listed = self.help_of(read_line("cnnbench " + re.match("[a-z]*", span)[0]))
                    known = {"help", "generate", "helpfull", *re.findall(r"--(\w+)", listed)}
                    for flag in re.findall(r"--(\w+)", span):
                        self.assertTrue({flag, flag.removeprefix("no")} & known, flag)

    def test_every_link_leads_somewhere(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
                with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))
