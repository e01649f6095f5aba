"""The build for Windows, held to the build for Linux."""

import json
import re
import subprocess

from program import TOP
from unzipped import BUILD, UnzippedTest

LINUX = TOP / "build" / "cnnbench"
POWERSHELL = TOP / ".tools" / "windows" / "powershell" / "bin" / "pwsh"


def layouts(compiler, *options):
    """The size and member offsets of each structure of our kernels and of the CUDA runtime."""
    source = (BUILD / "cuda_kernels.cpp").read_text()
    folders = [
        TOP,
        TOP / "kernels/cuda/by_name",
        *TOP.glob(".tools/windows/cuda12/nvidia/*/include"),
    ]
    command = [compiler, "-std=c++20", "-g", "-c", "-xc++", "-", "-o", *options]
    subprocess.run(
        [*command, *(f"-I{each}" for each in folders)], input=source, text=True, check=True
    )
    dump = subprocess.check_output(["objdump", "--dwarf=info", options[0]], text=True)
    found, scopes = {}, []
    for depth, tag, body in re.findall(r"^ <(\d+)>.*\(DW_TAG_(\w+)\)\n((?:    .*\n)*)", dump, re.M):
        facts = dict(re.findall(r"DW_AT_(\w+) *: (?:\(.*?\): )?(.*)", body))
        scopes[int(depth) :] = [facts.get("name", "")]
        place = {"structure_type": "byte_size", "member": "data_member_location"}.get(tag)
        if place in facts and re.match(r"cnnbench|cuda[A-Z]", scopes[1]) and all(scopes[1:]):
            found["::".join(scopes[1:])] = facts[place]
    return found


class LikeLinux(UnzippedTest):
    def both(self, *arguments, **environment):
        ours = self.json(*arguments, **environment)
        wine, self.program = self.program, LINUX
        theirs = self.json(*arguments, **environment)
        self.program = wine
        return ours, theirs

    def require_module(self):
        if not (BUILD / "cuda12" / "cnnbench_cuda12.dll").exists():
            self.skipTest("the CUDA 12 module is not built")

    def test_the_losses_agree(self):
        for flags in (
            ["--num_batches=1000", "--batch_size=8"],
            ["--model=resnet50", "--layers", "--batch_size=4", "--num_batches=3"],
        ):
            ours, theirs = self.both(*flags, "--num_warmup_batches=0")
            for loss, other in zip(ours["loss"], theirs["loss"], strict=True):
                self.assertAlmostEqual(loss, other, delta=1e-3)

    def test_the_real_cudnn_plans_the_same_without_microsofts_runtime(self):
        self.require_module()
        self.remove_runtime()
        (self.home / "cuda12").symlink_to(BUILD / "cuda12")
        for card in ("gtx970", "p40", "rtx2080"):
            for flags in (
                ["--model=resnet50"],
                ["--model=vgg16"],
                ["--model=inception3", "--use_fp16"],
            ):
                with self.subTest((card, flags)):
                    ours, theirs = self.both(
                        "plan",
                        f"--card={card}",
                        "--batch_size=16",
                        *flags,
                        CNNBENCH_CUDA_MAJOR="12",
                    )
                    self.assertEqual(ours, theirs)

    def test_a_broken_module_is_named_and_leaves_none_of_its_dlls_to_the_other(self):
        self.require_module()
        (self.home / "cuda12").symlink_to(BUILD / "cuda12")
        self.add("cuda13", *(dll for dll in BUILD.glob("cuda13/*.dll") if "Lt" not in dll.name))
        checks = {each["name"]: each["detail"] for each in self.json("doctor", status=3)["checks"]}
        self.assertIn("needs cublasLt64_13.dll", checks["module"])
        self.assertIn("cuda12\\cudnn64_9.dll", checks["cudnn"])

    def test_kernel_arguments_lie_in_memory_as_on_linux_where_the_kernels_are_compiled(self):
        self.require_module()
        ours = layouts("x86_64-w64-mingw32-g++-posix", self.folder / "windows.o")
        self.assertGreater(len(ours), 300)
        self.assertEqual(ours, layouts("g++", self.folder / "linux.o"))

    def test_powershell_completes_commands_flags_values_and_files(self):
        (self.folder / "my base.json").touch()
        (self.folder / "c.ps1").write_text(self.cnnbench("--generate=powershell").stdout)
        wanted = {
            "cnnbench val": ["validate"],
            "cnnbench.exe validate --dur": ["--duration="],
            "cnnbench --lay": ["--layers"],
            "cnnbench --optimizer=mo": ["--optimizer=momentum"],
            "cnnbench plan --card=g": ["--card=gtx970"],
            "cnnbench --baseline=my": ["--baseline='./my base.json'"],
            "cnnbench report my": ["'./my base.json'"],
        }
        script = ". ./c.ps1"
        for line in wanted:
            offers = f"(TabExpansion2 '{line}' {len(line)}).CompletionMatches.CompletionText"
            script += f"; ConvertTo-Json -Compress @({offers})"
        command = [POWERSHELL, "-NoProfile", "-Command", script]
        quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
        quiet |= {"DOTNET_ROOT": str(POWERSHELL.parents[1] / "lib" / "dotnet")}
        output = subprocess.check_output(command, cwd=self.folder, env=self.environment | quiet)
        self.assertEqual(
            dict(zip(wanted, map(json.loads, output.splitlines()), strict=True)), wanted
        )
