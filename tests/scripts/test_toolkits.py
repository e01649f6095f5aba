import shutil

from mocks import TOP, ScriptTest


class Toolkits(ScriptTest):
    def provide(self, card, installed=""):
        """Runs provide_toolkits with this card, and with toolkits as in `installed`."""
        self.mock("bin/nvidia-smi", f"echo '{card}'")
        for tool in ("sed", "sort", "head", "rm"):
            (self.folder / "bin" / tool).unlink(missing_ok=True)
            (self.folder / "bin" / tool).symlink_to(shutil.which(tool))
        script = f"""
            source '{TOP}/scripts/packages.sh' && source '{TOP}/scripts/toolkits.sh'
            PATH=$PWD/bin
            declare -A cudnn=({installed})
            toolkit_root() {{ [[ -z ${{cudnn[$1]:-}} ]] || echo "$1"; }}
            cudnn_version() {{ echo "${{cudnn[$1]}}"; }}
            provide_toolkits"""
        return self.execute("bash", "-euo", "pipefail", "-c", script)

    def test_a_card_that_lacks_its_libraries_gets_them_from_conda_forge(self):
        self.mock("bin/conda", 'echo "conda $*"')
        for card, installed, wanted in [
            ("6.1, 580.65.06", "[13]=91900", "cuda-version=12.9 cudnn=9.10"),
            ("5.2, 535.183.01", "[12]=91200", "cuda-version=12.9 cudnn=9.10"),
            ("9.0, 535.183.01", "[13]=91900", "cuda-version=12.9"),
            ("9.0, 580.65.06", "", "cuda-version=13.0"),
        ]:
            with self.subTest(card):
                self.assertIn(f"--channel conda-forge {wanted}", self.provide(card, installed))

    def test_nothing_is_fetched_for_a_card_that_is_served_or_too_old(self):
        self.mock("bin/conda", 'echo "conda $*"')
        self.assertEqual(self.provide("6.1, 535.183.01", "[12]=91000"), "")
        self.assertEqual(self.provide("9.0, 580.65.06", "[12]=91200"), "")
        self.assertEqual(self.provide("2.1, 390.157"), "")

    def test_with_no_installer_it_says_what_to_install(self):
        self.assertIn("cuda-toolkit-12 and cudnn9-cuda-12", self.provide("6.1, 535.183.01"))
