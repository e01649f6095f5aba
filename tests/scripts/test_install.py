import os
import platform
import re
import shutil

from installed import BUILD, BUNDLE, InstalledTest
from mocks import TOP

MANUALS = [
    "share/man/man1/cnnbench.1",
    "share/bash-completion/completions/cnnbench",
    "share/fish/vendor_completions.d/cnnbench.fish",
    "share/doc/cnnbench/docs/install.md",
]


class Install(InstalledTest):
    def install(self, component):
        self.execute("cmake", "--install", BUILD, "--prefix", "to", "--component", component)

    def test_the_installed_program_runs_and_finds_its_modules(self):
        self.install("program")
        prefix = self.folder / "to"
        self.assert_trains(prefix / "bin/cnnbench")
        for name in [*MANUALS, "share/zsh/site-functions/_cnnbench"]:
            self.assertIn("cnnbench", (prefix / name).read_text())
        self.assertEqual(
            (prefix / "bin/cnnbench-micro").exists(), (BUILD / "cnnbench-micro").exists()
        )
        (self.folder / "link").symlink_to(prefix / "bin/cnnbench")
        for module in BUILD.glob("libcnnbench_cuda1?.so"):
            name = module.stem.removeprefix("libcnnbench_")
            self.install(name)
            listed = self.execute("./link", f"--version={name}")
            self.assertIn(str(prefix / "lib/cnnbench" / module.name), listed)

    def test_no_library_is_looked_for_in_the_current_folder(self):
        for file in [BUILD / "cnnbench", *BUILD.glob("libcnnbench_*.so")]:
            for path in re.findall(r"PATH +(.*)", self.execute("objdump", "-p", file)):
                self.assertNotIn("", path.split(":"), file)

    def test_the_deb_names_what_it_needs_and_its_program_runs(self):
        if not shutil.which("dpkg-shlibdeps"):
            self.skipTest("this is no Debian")
        without_cuda = f"CPACK_INSTALL_CMAKE_PROJECTS={BUILD};cnnbench;program;/"
        config = BUILD / "CPackConfig.cmake"
        self.execute("cpack", "--config", config, "-B", self.folder, "-D", without_cuda)
        (deb,) = self.folder.glob("cnnbench_*_amd64.deb")
        self.assertRegex(self.execute("dpkg-deb", "--field", deb, "Depends"), r"libc6.*libdnnl")
        self.execute("dpkg-deb", "--extract", deb, ".")
        self.assert_trains("usr/bin/cnnbench")
        for name in [*MANUALS, "share/zsh/vendor-completions/_cnnbench"]:
            self.assertTrue((self.folder / "usr" / name).exists(), name)


class Bundle(InstalledTest):
    def test_the_archive_runs_elsewhere_on_its_own_libraries_alone(self):
        said = self.execute(*BUNDLE, "--cuda=none")
        (archive,) = self.folder.iterdir()
        self.assertRegex(archive.name, r"^cnnbench-[\d.]+-cpu\.tar\.zst$")
        self.execute("tar", "-xf", archive)
        prefix = self.folder / archive.name.removesuffix(".tar.zst")
        self.assert_trains(prefix / "bin/cnnbench")
        self.assert_each_library_has_its_licence(prefix)

        (self.folder / "decoys").mkdir()
        for library in prefix.glob("lib/cnnbench/*"):
            (self.folder / "decoys" / library.name).touch()
        for program in prefix.glob("bin/*"):
            loaded = self.loaded_files(program, "--help", LD_LIBRARY_PATH="decoys")
            self.assertEqual({file.parent for file in loaded}, {prefix / "lib/cnnbench"})

        self.assertEqual(list(prefix.rglob("libmpi*")), [])
        if (BUILD / "libcnnbench_mpi.so").exists():
            self.assertRegex(self.execute(prefix / "bin/cnnbench", "--version"), "MPI .*/libmpi")

        glibc = re.search(r"glibc 2\.\d+", said)[0]
        self.assertIn(glibc, (prefix / "README.txt").read_text())
        if platform.libc_ver()[1] == "2.36":  # Debian 12, of which the manual speaks
            self.assertIn(glibc, (TOP / "docs/install.md").read_text())

    def test_bad_arguments_are_refused_and_leave_nothing(self):
        (self.folder / "taken").mkdir()
        for arguments, phrase in [
            (["--cuda=11"], "12, 13, 12,13 or none"),
            (["--out=-"], "ends in .tar.zst"),
            (["--out=absent/b.tar.gz"], "folder is missing"),
            (["--out=taken/"], "there already"),
            (["--build=taken"], "no built cnnbench"),
            (["--fast"], "unknown argument"),
        ]:
            with self.subTest(arguments):
                self.assertIn(phrase, self.execute(*BUNDLE, *arguments, status=2))
                self.assertEqual(os.listdir(self.folder), ["taken"])

    def test_a_module_that_was_not_built_is_refused(self):
        self.mock("build/cnnbench", "exit 0")
        said = self.execute(*BUNDLE, "--build=build", "--cuda=13", status=2)
        self.assertIn("no CUDA 13 module", said)


class Licences(InstalledTest):
    def licence(self, files, status=0):
        """Of the first of these files."""
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        script = 'cd "$1"; source scripts/lib/libraries.sh; copy_licence "$2" "$3"; cat "$3"'
        paths = TOP, self.folder / next(iter(files)), self.folder / "found.txt"
        return self.execute("bash", "-euo", "pipefail", "-c", script, "test", *paths, status=status)

    def test_each_way_of_installing_a_toolkit_is_known(self):
        record = f'{{"extracted_package_dir": "{self.folder}/cache", "files": ["lib/liba.so.1"]}}'
        conda = {"env/lib/liba.so.1": "", "env/conda-meta/a.json": record}
        self.assertEqual(self.licence(conda | {"cache/info/licenses/LICENSE": "a"}), "a")
        wheel = {"site/nvidia/b/lib/libb.so.1": "", "site/b.dist-info/License.txt": "b"}
        wheel["site/b.dist-info/RECORD"] = "nvidia/b/lib/libb.so.1,sha256=0,0"
        self.assertEqual(self.licence(wheel), "b")
        installer = {"cuda/targets/x86_64-linux/lib/libc.so.1": "", "cuda/EULA.txt": "c"}
        self.assertEqual(self.licence(installer), "c")

    def test_a_library_without_a_licence_is_not_passed_on(self):
        said = self.licence({"own/lib/liba.so.1": "", "LICENSE": "of another"}, status=2)
        self.assertIn("no licence was found for", said)
