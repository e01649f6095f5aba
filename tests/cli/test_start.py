import subprocess

from program import PROGRAM, ProgramTest


class Start(ProgramTest):
    def test_the_program_links_no_nvidia_library(self):
        libraries = subprocess.run(["ldd", PROGRAM], capture_output=True, text=True, check=True)
        self.assertIn("libdnnl", libraries.stdout)
        self.assertNotRegex(libraries.stdout, r"libcu|libnv|libnccl")

    def test_version_names_the_program(self):
        self.assertRegex(self.cnnbench("--version").stdout, r"^cnnbench \d+\.\d+\.\d+")
