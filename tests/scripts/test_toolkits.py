import shutil

from mocks import TOP, ScriptTest

# It unpacks a wheel whose files hold the requirement that was asked for.
PIP = """
[[ $3 == install ]] || exit 0
requirement=${*: -1} target=${*: -2:1}
name=${requirement//-/_}
mkdir -p "$target"/{nvidia/nccl/{lib,include},"${name/==/-}.dist-info"}
for file in lib/libnccl.so.2 include/nccl.h; do
  echo -n "$requirement" >"$target/nvidia/nccl/$file"
done"""


class ToolkitTest(ScriptTest):
    def setUp(self):
        super().setUp()
        (self.folder / "bin").mkdir()
        for tool in ("awk", "head", "ln", "mkdir", "mv", "rm", "sed", "sort"):
            (self.folder / "bin" / tool).symlink_to(shutil.which(tool))

    def write(self, name, text=""):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def add_toolkit(self, root, cuda, cudnn):
        self.mock(f"{root}/bin/nvcc", f"echo 'Cuda compilation tools, release {cuda}, V{cuda}.1'")
        major, minor = cudnn.split(".")
        header = f"#define CUDNN_MAJOR {major}\n#define CUDNN_MINOR {minor}\n"
        self.write(f"{root}/include/cudnn_version.h", header)

    def shell(self, command, status=0, **environment):
        """The toolkits in the folder `system` take the place of the machine's own."""
        script = f"""
            source '{TOP}/scripts/lib/packages.sh' && source '{TOP}/scripts/lib/toolkits.sh'
            PATH=$PWD/bin
            toolkit_root() {{ [[ ! -d system/$1 ]] || echo "system/$1"; }}
            conda_forge() {{ echo "conda-forge ${{*:2}}"; }}
            {command}"""
        return self.execute("bash", "-euo", "pipefail", "-c", script, status=status, **environment)


class Toolkits(ToolkitTest):
    def provide(self, card, installed, **environment):
        """`installed` maps each CUDA version to that of its cuDNN."""
        self.mock("bin/nvidia-smi", f"echo '{card}'")
        shutil.rmtree(self.folder / "system", ignore_errors=True)
        for cuda, cudnn in installed.items():
            self.add_toolkit(f"system/{cuda[:2]}", cuda, cudnn)
        return self.shell("provide_toolkits", **environment)

    def test_a_card_that_lacks_its_libraries_gets_them_from_conda_forge(self):
        for card, installed, wanted in [
            ("6.1, 580.65.06", {"13.0": "9.19"}, "cuda-version=12.9 cudnn=9.10"),
            ("5.2, 535.183.01", {"12.9": "9.11"}, "cuda-version=12.9 cudnn=9.10"),
            ("9.0, 535.183.01", {"13.0": "9.19"}, "cuda-version=12.9"),
            ("9.0, 580.65.06", {}, "cuda-version=13.0"),
            ("12.0, 570.86.16", {"12.4": "9.1"}, "cuda-version=12.9"),
            ("12.0, 570.86.16", {"12.6": "9.7"}, "cuda-version=12.9"),
            ("10.0, 570.86.16", {"12.8": "9.6"}, "cuda-version=12.9"),
            ("10.0, 575.57.08", {"13.0": "9.19"}, "cuda-version=12.9"),
            ("10.0, 580.65.06", {"12.4": "9.1"}, "cuda-version=13.0"),
            ("10.0, 580.65.06", {"12.8": "9.7", "13.0": "9.1"}, "cuda-version=13.0"),
        ]:
            with self.subTest(card, installed=installed):
                said = self.provide(card, installed)
                self.assertIn(f"conda-forge {wanted}", said)
                self.assertNotIn("nccl", said)

    def test_nothing_is_fetched_for_a_card_that_is_served_or_too_old(self):
        for card, installed in [
            ("6.1, 525.60.13", {"12.0": "9.10"}),
            ("9.0, 580.65.06", {"12.4": "9.12"}),
            ("12.0, 570.86.16", {"12.8": "9.7"}),
            ("10.0, 580.65.06", {"12.4": "9.1", "13.0": "9.12"}),
            ("2.1, 390.157", {}),
        ]:
            with self.subTest(card):
                self.assertEqual(self.provide(card, installed), "")

    def test_no_toolkit_makes_up_for_an_old_driver(self):
        for card, phrase in [
            ("12.0, 565.57.01", "12.0 needs driver 570"),
            ("6.1, 470.256.02", "6.1 needs driver 525"),
        ]:
            said = self.provide(card, {})
            self.assertIn(phrase, said)
            self.assertNotIn("conda", said)

    def test_a_toolkit_is_judged_by_its_own_cudnn_as_it_is_built_with_that(self):
        self.add_toolkit("other", "12.4", "9.1")
        self.assertEqual(self.provide("12.0, 570.86.16", {"12.9": "9.10"}, CUDNN_ROOT="other"), "")

    def test_without_nvidia_smi_the_program_is_asked_for_the_cards(self):
        self.mock("bin/nvidia-smi", "exit 127")
        self.assertEqual(self.shell("cards"), "")
        cards = [
            '{"device": "cpu", "threads": 2},',
            '{"device": "gpu:0", "compute_capability": "6.1", "driver": "550.54.15", "ecc": 1},',
            '{"device": "gpu:1", "compute_capability": "12.0", "memory_bytes": 0}',
        ]
        self.mock("build/cnnbench", "printf '%s\\n' " + " ".join(f"'{row}'" for row in cards))
        self.assertEqual(self.shell("cards"), "61 550\n120 525\n")

    def test_an_nvcc_that_rejects_the_machines_headers_gets_another_compiler(self):
        self.mock("good/bin/nvcc", "exit 0")
        self.mock("strict/bin/nvcc", "exit 1")
        self.assertEqual(self.shell("host_compiler good"), "")
        said = self.shell("host_compiler good strict")
        self.assertRegex(said, r"sysroot_linux-64.*\n.*/nvcc-host/bin/.*g\+\+\n$")


class Nccl(ToolkitTest):
    def setUp(self):
        super().setUp()
        self.mock("bin/nvidia-smi", "exit 1")
        self.mock("bin/python3", PIP)

    def add_fetched_toolkit(self, major):
        self.add_toolkit(f".tools/cuda{major}", f"{major}.0", "9.10")
        self.write(f".tools/cuda{major}/lib/libcudnn.so.9")

    def assert_has_the_wheel(self, major):
        toolkit = self.folder / f".tools/cuda{major}"
        found = {str(f.relative_to(toolkit)): f.read_text() for f in toolkit.rglob("*nccl*")}
        wheel = f"nvidia-nccl-cu{major}==2.27.7"
        self.assertEqual(found, {"lib/libnccl.so.2": wheel, "include/nccl.h": wheel})

    def test_both_fetched_toolkits_get_the_same_version_once(self):
        for major in 12, 13:
            self.add_fetched_toolkit(major)
        self.shell("provide_toolkits")
        self.assertEqual(self.shell("provide_toolkits"), "")
        for major in 12, 13:
            self.assert_has_the_wheel(major)

    def test_the_wheel_replaces_any_other_nccl_and_nothing_else(self):
        self.add_fetched_toolkit(12)
        for name in "lib/libnccl.so.2.32.3", "include/nccl.h", "conda-meta/nccl-2.32.3.json":
            self.write(f".tools/cuda12/{name}", "conda's")
        (self.folder / ".tools/cuda12/lib/libnccl.so.2").symlink_to("libnccl.so.2.32.3")
        self.shell("nccl_version=2.26.5 provide_nccl 12")
        self.assertNotIn("conda", self.shell("provide_toolkits"))
        self.assert_has_the_wheel(12)
        self.assertTrue((self.folder / ".tools/cuda12/lib/libcudnn.so.9").exists())

    def test_a_failed_fetch_does_not_stop_a_build_and_is_tried_again(self):
        self.add_fetched_toolkit(12)
        self.mock("bin/python3", f"{PIP}\nexit 1")
        self.assertIn("Only several GPUs need it", self.shell("provide_toolkits"))
        self.shell("provide_nccl 12", status=1)
        self.mock("bin/python3", PIP)
        self.shell("provide_toolkits")
        self.assert_has_the_wheel(12)
