import subprocess
import zipfile

from program import TOP, ProgramTest
from unzipped import BUILD, RUN


class Bundle(ProgramTest):
    def test_the_zip_runs_where_it_is_unzipped_and_holds_nothing_of_microsofts(self):
        majors = ["13"] if (BUILD / "cuda13" / "cnnbench_cuda13.dll").exists() else []
        flags = ["--windows", f"--build={BUILD}", f"--cuda={','.join(majors) or 'none'}"]
        subprocess.run([TOP / "scripts" / "bundle", *flags], cwd=self.folder, check=True)
        (archive,) = self.folder.glob("cnnbench-*-windows-*.zip")
        home = self.folder / "解压 here"
        with zipfile.ZipFile(archive) as files:
            files.extractall(home)
            names = files.namelist()
        self.assertLessEqual({"cnnbench.exe", "prove.cmd", "licenses/oneDNN.txt"}, set(names))
        self.assertNotRegex(" ".join(names).lower(), "msvcp|vcomp|vcruntime")
        self.program = home / "cnnbench"
        self.program.symlink_to(BUILD / "wine")
        self.cnnbench(*RUN)
        for major in majors:
            self.assertRegex(" ".join(names), f"licenses/cuda{major}/nvidia_cudnn")
            plan = self.json("plan", "--card=rtx2080", "--model=lenet", WINEPATH="")
            self.assertIn("cuDNN", " ".join(each["engine"] for each in plan["operations"]))
