"""Stores the samples of a release, for test_released.py to hold later builds against.

From tests/cli, with that release's program and its CUDA 12 module:

    CNNBENCH=PROGRAM python3 -m released.record released/COMMIT
"""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from program import PROGRAM, TOP

# What stands in the samples for the machine that made them.
CPU = "Example CPU"
SYSTEM = "Example Linux"

MODEL = {
    "format": 1,
    "name": "sample",
    "input": [4, 4, 1],
    "classes": 2,
    "layers": [
        {"name": "c", "type": "conv", "filters": 2, "kernel": 3, "padding": "same", "bias": False},
        {"name": "n", "type": "batch_norm"},
        {"name": "r", "type": "relu"},
        {"name": "p", "type": "max_pool", "kernel": 2, "stride": 2},
        {"name": "fc", "type": "dense", "units": 2},
    ],
}

WORK = "--model=model.json --batch_size=2 --num_intra_threads=1"
STEPS = "--num_batches=2 --num_warmup_batches=1"
CPU_RUN = f"cnnbench {WORK} {STEPS} --device=cpu"
RUN = f"cnnbench {WORK} {STEPS} --device=reference --display_every=1 --print_training_accuracy"
SAVING = f"{RUN} --optimizer=adam --learning_rate=0.01 --train_dir=saved"
SPEEDUP = f"cnnbench speedup {WORK} {STEPS} --device=cpu --baseline=reference"
VALIDATE = f"cnnbench validate {WORK} --device=cpu --duration=0 --memory_fraction=0.001"
# The passed flags are out of order and oddly spelled, since the folder keeps their text.
SWEEP = (
    "cnnbench sweep --model=model.json --device=reference --batch_size=1,2 --out=sweep"
    f" --weight_decay=1e-4 --optimizer=ADAM --forward_only=f --variable_update=independent {STEPS}"
    " --learning-rate .010 --num_intra_threads=1"
)

# Each of these runs among the sample files. Its exit status and the keys of what it writes to
# out.json or out.csv are stored.
CASES = [
    f"{CPU_RUN} --layers --json=out.json",
    f"{CPU_RUN} --optimizer=adam --gradient_clip=1 --learning_rate=0.1 --json=out.json",
    f"{CPU_RUN} --num_gpus=2 --variable_update=independent --json=out.json",
    f"{CPU_RUN} --trace_file=out.json",
    f"{CPU_RUN} --num_batches=50 --learning_rate=1e6 --weight_decay=1000",
    f"{CPU_RUN} --model=vgg16 --batch_size=100000",
    f"{CPU_RUN} --device=gpu:9999",
    f"{CPU_RUN} --use_fp16",
    f"{CPU_RUN} --job_name=worker",
    f"{CPU_RUN} --no_such_flag",
    "cnnbench models --json=out.json",
    "cnnbench models --export=lenet --json=out.json",
    f"cnnbench check {WORK} --device=cpu --json=out.json",
    f"cnnbench plan {WORK} --device=cpu --json=out.json",
    f"cnnbench plan {WORK} --card=p40 --json=out.json",
    "cnnbench devices --json=out.json",
    "cnnbench doctor --device=cpu --num_intra_threads=1 --json=out.json",
    "cnnbench doctor --device=gpu:9999",
    f"{VALIDATE} --min_images_per_sec=1e15 --json=out.json",
    f"{SPEEDUP} --json=out.json --csv=out.csv",
    f"{SWEEP} --out=new --repeat=1 --json=out.json",
    "cnnbench compare record.json record.json --json=out.json",
    "cnnbench compare record.json . --strict",
    "cnnbench compare record.json absent.json",
    "cnnbench report record.json sweep --json=out.json --csv=out.csv",
    f"cnnbench-micro {WORK} --device=cpu --iterations=1 --json=out.json",
]


def command(line):
    program, *arguments = line.split()
    return [PROGRAM.with_name(program), *arguments]


def json_keys(value, path=""):
    """Every key's path, such as layers.name."""
    if isinstance(value, list):
        return {key for item in value for key in json_keys(item, path)}
    if isinstance(value, dict):
        inner = (json_keys(member, f"{path}{key}.") for key, member in value.items())
        return {path + key for key in value}.union(*inner)
    return set()


def take_written_keys(folder):
    """The keys of out.json and the columns of out.csv, which are then deleted."""
    keys = set()
    if (path := folder / "out.json").exists():
        keys |= json_keys(json.loads(path.read_text()))
        path.unlink()
    if (path := folder / "out.csv").exists():
        keys |= {f"csv:{column}" for column in next(csv.reader(path.read_text().splitlines()))}
        path.unlink()
    return keys


def flag_lines(run):
    """Lines that give every listed flag of every command, with each of its choices."""
    commands = re.findall(r"^  ([a-z]+)  ", run("cnnbench --help").stdout, re.MULTILINE)
    for start in "cnnbench", *(f"cnnbench {name}" for name in commands), "cnnbench-micro":
        text = re.sub(r"\n {4,}", " ", run(f"{start} --helpfull").stdout)
        words = [start]
        for flag, value, description in re.findall(r"^  --(\w+)(=\S+)? +(.*)", text, re.MULTILINE):
            if not value:
                words += [f"--{flag}", f"--no{flag}"]
            elif re.match(r"(\w+, )+\w+;", description):
                words += [f"--{flag}={each}" for each in description.split(";")[0].split(", ")]
            else:
                words.append(f"--{flag}=1")
        yield " ".join(words)


def tf_flags():
    """The flags of tf_cnn_benchmarks that the help does not list."""
    with open(TOP / "tests" / "cli" / "tf_flags.tsv", encoding="utf-8") as table:
        rows = csv.DictReader(table, delimiter="\t")
        return [f"--{row['flag']}=1" for row in rows if row["treatment"] != "honour"]


def record(folder, samples):
    def run(line, check=True):
        environment = {**os.environ, "CNNBENCH_CACHE": str(folder / "cache")}
        options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
        return subprocess.run(command(line), check=check, **options)

    (folder / "source.json").write_text(json.dumps(MODEL))
    run("cnnbench models --export=source.json --json=model.json")
    log = run(f"{RUN} --json=record.json --dump_step=step.safetensors").stdout
    (folder / "run.log").write_text(log)
    run(f"{SPEEDUP} --json=speedup.json")
    run(f"{VALIDATE} --json=verdict.json")
    run(f"{SWEEP} --repeat=1")

    # Later releases also store a model file of format 2, and a checkpoint with the losses after it.
    resumed = None
    if "--save_model_steps" in run("cnnbench --helpfull").stdout:
        run("cnnbench models --export=mobilenet_v3_large --json=format2.json")
        run(SAVING)
        shutil.copytree(folder / "saved", samples / "saved", ignore=shutil.ignore_patterns(".*"))
        shutil.copy(folder / "format2.json", samples)
        resumed = {"line": SAVING, "loss": json.loads(run(f"{SAVING} --json=-").stdout)["loss"]}

    cases = []
    for line in CASES:
        status = run(line, check=False).returncode
        keys = " ".join(sorted(take_written_keys(folder)))
        cases.append({"line": line, "status": status, "keys": keys})
    manifest = {"run": RUN, "sweep": SWEEP, "flags": list(flag_lines(run)), "cases": cases}
    manifest["resumed"] = resumed
    manifest["tf_flags"] = " ".join(tf_flags())

    machine = json.loads((folder / "record.json").read_text())["environment"]
    (samples / "sweep").mkdir(parents=True)
    shutil.copy(folder / "step.safetensors", samples)
    names = "model.json", "record.json", "run.log", "speedup.json", "verdict.json"
    for path in *(folder / name for name in names), *(folder / "sweep").iterdir():
        text = path.read_text().replace(machine["host_cpu"], CPU)
        text = text.replace(machine["operating_system"], SYSTEM)
        text = text.replace(f'"host": "{machine.get("host")}"', '"host": "example"')
        text = re.sub(r"(, )?/(?:usr|tmp)/[^\s\",]+", "", text)
        (samples / path.relative_to(folder)).write_text(text)
    (samples / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch), Path(sys.argv[1]))
