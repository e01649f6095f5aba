import unittest
from pathlib import Path

from lib.check_includes import layering_faults


class Layering(unittest.TestCase):
    def test_a_folder_may_include_only_what_lies_below_it(self):
        for path, text, fault in [
            ("src/harness/a.cpp", '#include "plan/plan.h"', None),
            ("src/os/a.cpp", "#include <unistd.h>", None),
            ("src/plan/a.h", '#include "data/image_set.h"', "may not include data/image_set.h"),
            ("src/device/a.cpp", '#include "backend/cuda/ops/layout.h"', "may not include"),
            ("src/text/a.cpp", "#include <iconv.h>", "only src/os"),
            ("src/nvidia/a.cpp", 'std::getenv("A");', "only src/os"),
            ("src/new/a.cpp", "", "add its folder"),
        ]:
            with self.subTest(path):
                found = layering_faults(Path(path), text)
                self.assertEqual([fault in each for each in found], [True] if fault else [])
