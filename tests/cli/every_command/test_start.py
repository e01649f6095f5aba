import re
import shutil
import subprocess
from pathlib import Path

from program import PROGRAM, ProgramTest

MODULES = sorted(PROGRAM.parent.glob("libcnnbench_cuda1?.so"), reverse=True)


class Start(ProgramTest):
    def test_the_program_links_no_nvidia_library_and_no_mpi(self):
        libraries = subprocess.run(["ldd", PROGRAM], capture_output=True, text=True, check=True)
        self.assertIn("libdnnl", libraries.stdout)
        self.assertNotRegex(libraries.stdout, r"libcu|libnv|libnccl|libmpi")

    def test_version_names_the_program_and_the_libraries_of_each_module(self):
        own, *modules = self.cnnbench("--version").stdout.split("\n\n")
        self.assertRegex(own, r"^cnnbench \d+\.\d+\.\d+( \([0-9a-f]+(-dirty)?\))?\noneDNN +\d\.\d")
        self.assertEqual(
            [rows.split()[1] for rows in modules[: len(MODULES)]], [*map(str, MODULES)]
        )
        for rows in modules[: len(MODULES)]:
            major = rows[4:6]
            self.assertRegex(rows, rf"\nCUDA +{major}\.\d.*\ncuBLAS +{major}\..*\ncuDNN +9\.")

    def test_version_names_what_several_devices_would_use(self):
        listed = self.cnnbench("--version", CNNBENCH_NCCL="/absent/libnccl.so.2").stdout
        self.assertEqual(len(re.findall(r"\nNCCL .*does not load.*/absent/", listed)), len(MODULES))
        if PROGRAM.with_name("libcnnbench_mpi.so").exists():
            self.assertRegex(listed, r"\nMPI +.*\d\.\d.*, /.*libmpi")

    def test_a_fetched_toolkit_has_an_nccl_that_loads_and_its_header(self):
        names = [module.stem.removeprefix("libcnnbench_") for module in MODULES]
        listings = [self.cnnbench(f"--version={name}").stdout for name in names]
        fetched = [re.search(r"\ncuDNN .*, (/.*/\.tools/cuda1.)/lib/", text) for text in listings]
        if not any(fetched):
            self.skipTest("no module is built with a fetched toolkit")
        for found in filter(None, fetched):
            self.assertRegex(found.string, r"\nNCCL +2\.27\.7, /.*/\.tools/nccl1./")
            self.assertIn("NCCL_VERSION_CODE 22707", Path(found[1], "include/nccl.h").read_text())

    def test_version_survives_a_module_that_does_not_load(self):
        self.program = shutil.copy(PROGRAM, self.folder)
        self.assertIn("no module", self.cnnbench("--version").stdout)
        (self.folder / "libcnnbench_cuda12.so").write_text("damaged")
        self.assertRegex(self.cnnbench("--version").stdout, r"cuda12 +does not load: /.*too short")

    def test_a_full_disk_is_not_a_success(self):
        for flag in "--help", "--version", "--generate=man":
            with self.subTest(flag), open("/dev/full", "w") as full:
                result = subprocess.run([PROGRAM, flag], stdout=full, stderr=subprocess.PIPE)
                self.assertEqual(result.returncode, 2, result.stderr)

    def test_a_hyphen_is_never_taken_for_the_name_of_a_file(self):
        overview = self.cnnbench("--help").stdout
        refused = set()
        for command in [[], *([name] for name in re.findall(r"^  ([a-z]+)  ", overview, re.M))]:
            listed = self.cnnbench(*command, "--helpfull").stdout
            for flag, text in re.findall(r"(--\w+)=(?:FILE|FOLDER|PATH) (.*(?:\n   .*)*)", listed):
                if "- is standard output" not in " ".join(text.split()):
                    self.assert_refused([*command, flag, "-"], f"{flag} needs a", "./-")
                    refused.add(flag)
        wanted = {"--dump_step", "--trace_file", "--junit", "--out", "--baseline", "--flagfile"}
        self.assertLessEqual(wanted, refused)
        self.assertEqual(list(self.folder.iterdir()), [])
        self.cnnbench("--model=mlp", "--batch_size=1", "--num_batches=1", "--trace_file=./-")
        self.assertTrue((self.folder / "-").exists())
