"""Plans for cards that are not here, with the real cuDNN."""

import unittest

from program import PROGRAM, ProgramTest

# Each card's toolkit and precisions.
CARDS = {
    "gtx970": (12, ["fp32", "fp16"]),
    "p40": (12, ["fp32", "fp16"]),
    "v100": (12, ["fp32", "fp16"]),
    "t4": (13, ["fp32", "fp16"]),
    "rtx2080": (13, ["fp32", "fp16"]),
    "rtx3090": (13, ["tf32", "fp16"]),
    "l4": (13, ["tf32", "bf16"]),
    "rtx4090": (13, ["tf32", "fp16"]),
    "rtx5090": (13, ["tf32", "fp16"]),
    "a100": (13, ["fp32", "tf32", "fp16", "bf16"]),
    "h100": (13, ["fp32", "tf32", "fp16", "bf16"]),
}


def require_module(major):
    if not (PROGRAM.parent / f"libcnnbench_cuda{major}.so").exists():
        raise unittest.SkipTest(f"the CUDA {major} module is not built")


class CardTest(ProgramTest):
    def plan(self, card, model, *flags, major=None):
        major = major or CARDS[card][0]
        require_module(major)
        flags = [f"--card={card}", f"--model={model}", *flags]
        return self.json("plan", *flags, CNNBENCH_CUDA_MAJOR=str(major))

    def assert_every_product_has_an_engine(self, plan):
        products = [operation for operation in plan["operations"] if operation["flops"] > 0]
        self.assertGreater(len(products), 0)
        for product in products:
            self.assertRegex(product["engine"], r"^(cuBLASLt or )?cuDNN \d+", product["layers"])
