"""What the tests of an installation share."""

import os
import re
from pathlib import Path

from mocks import TOP, ScriptTest

BUILD = Path(os.environ.get("CNNBENCH", TOP / "build" / "cnnbench")).parent
BUNDLE = [TOP / "scripts" / "bundle", f"--build={BUILD}"]
RUNTIME = r"/(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|cuda)\.so[.\d]*)$"


class InstalledTest(ScriptTest):
    def assert_trains(self, program, model="lenet"):
        flags = "--device=cpu", "--batch_size=2", "--num_batches=1", "--num_warmup_batches=0"
        output = self.execute(program, f"--model={model}", *flags)
        self.assertRegex(output, r"total images/sec: \d")

    def loaded_files(self, *command, **environment):
        """All but the C and C++ runtimes and the driver."""
        log = self.execute(*command, LD_DEBUG="files", **environment)
        files = re.findall(r"calling init: (.*)", log)
        return {Path(file).resolve() for file in files if not re.search(RUNTIME, file)}

    def assert_each_library_has_its_licence(self, prefix):
        libraries = prefix / "lib" / "cnnbench"
        names = [file.relative_to(libraries) for file in libraries.rglob("*.so.*")]
        self.assertGreater(len(names), 0)
        for name in names:
            licence = prefix / "share/doc/cnnbench/licenses" / f"{name}.txt"
            self.assertRegex(licence.read_text(), "(?i)copyright|license agreement", name)
