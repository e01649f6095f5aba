import unittest
from pathlib import Path

from lib.check_includes import layering_faults


class Layering(unittest.TestCase):
    def test_a_folder_may_include_only_what_lies_below_it(self):
        for path, text, fault in [
            ("src/harness/a.cpp", '#include "plan/plan.h"', None),
            ("src/os/linux/a.cpp", "#include <unistd.h>", None),
            ("src/os/a.cpp", "#include <unistd.h>", "only a system's folder"),
            ("src/data/a.cpp", "#include <filesystem>", "only a system's folder"),
            ("src/data/a.cpp", '#include "os/windows/win32.h"', "may not include"),
            ("src/plan/a.h", '#include "data/image_set.h"', "may not include data/image_set.h"),
            ("src/device/a.cpp", '#include "backend/cuda/ops/layout.h"', "may not include"),
            ("src/text/a.cpp", "#include <iconv.h>", "only a system's folder"),
            ("src/nvidia/a.cpp", 'std::getenv("A");', "only a system's folder"),
            ("src/new/a.cpp", "", "add its folder"),
        ]:
            with self.subTest(path):
                found = layering_faults(Path(path), text)
                self.assertEqual([fault in each for each in found], [True] if fault else [])
