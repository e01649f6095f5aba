import json
import re
import shutil
import subprocess

from cards import CARDS, CardTest, require_module
from least_bytes import least_bytes
from program import PROGRAM

LARGE_FP16 = ["--use_fp16", "--batch_size=256"]
GIB = 1 << 30
# The engines for non-fused Winograd in cuDNN 9.10, which call cuBLASLt.
WINOGRAD = {"product": 6, "data_gradient": 7, "weight_gradient": 17, "product+bias+relu": 14}


def winograd_operations(plan):
    return [
        operation["steps"]
        for operation in plan["operations"]
        if operation["engine"].split(" (")[0] == f"cuDNN {WINOGRAD.get(operation['steps'])}"
    ]


class Cards(CardTest):
    def test_cudnn_plans_resnet_for_each_card_in_its_layout(self):
        for card, (_, precisions) in CARDS.items():
            with self.subTest(card):
                precision = precisions[-1]
                plan = self.plan(card, "resnet50", "--batch_size=8", f"--precision={precision}")
                self.assert_every_product_has_an_engine(plan)
                layout = "NCHW" if card in ("gtx970", "p40") else "NHWC"
                self.assertEqual(plan["config"]["data_format"], layout)

    def test_resnet_takes_under_400_launches_on_an_h100_with_either_toolkit(self):
        for major in (12, 13):
            with self.subTest(major):
                plan = self.plan("h100", "resnet50_v1.5", *LARGE_FP16, major=major)
                self.assertLess(plan["launches"], 400)
                self.assertIn("product+statistics", [each["steps"] for each in plan["operations"]])

    def test_resnet_moves_within_a_quarter_of_the_fewest_bytes(self):
        model = json.loads(self.cnnbench("models", "--export=resnet50_v1.5").stdout)
        for batch in (8, 256):
            plan = self.plan("h100", "resnet50_v1.5", "--use_fp16", f"--batch_size={batch}")
            self.assertTrue(1 < plan["bytes"] / least_bytes(model, batch) < 1.25, plan["bytes"])

    def test_resnet_at_256_moves_at_most_74_gb(self):
        self.assertLessEqual(self.plan("h100", "resnet50_v1.5", *LARGE_FP16)["bytes"], 74e9)

    def test_inference_of_resnet_at_256_takes_at_most_60_launches_and_15_gb(self):
        for major in (12, 13):
            with self.subTest(major):
                plan = self.plan(
                    "h100", "resnet50_v1.5", "--forward_only", *LARGE_FP16, major=major
                )
                self.assertLessEqual(plan["launches"], 60)
                self.assertLessEqual(plan["bytes"], 15e9)
                self.assert_every_product_has_an_engine(plan)
                steps = [each["steps"] for each in plan["operations"]]
                self.assertEqual(steps.count("product+normalize+add+relu"), 16)

    def test_cudnn_has_epilogues_for_the_mobile_networks(self):
        for model, activation in [("mobilenet", "relu6"), ("efficientnet_b0", "silu")]:
            plan = self.plan("h100", model, "--forward_only", *LARGE_FP16)
            steps = [each["steps"] for each in plan["operations"]]
            self.assertGreaterEqual(steps.count(f"product+normalize+{activation}"), 16)

    def test_a_plan_allows_for_the_engines_that_call_cublas(self):
        plan = self.plan("gtx970", "vgg16", "--batch_size=16")
        self.assertTrue(2.0 <= plan["memory_bytes"] / GIB <= 2.3)
        self.assertLessEqual(set(WINOGRAD) - {"product"}, set(winograd_operations(plan)))

    def test_a_plan_names_the_first_choice_even_if_it_is_compiled_and_there_is_no_driver(self):
        operations = self.plan("h100", "mobilenet", "--batch_size=32")["operations"]
        # The naive engine leads only for the four data gradients with uneven padding.
        naive = [each["steps"] for each in operations if each["engine"] == "cuDNN 0"]
        self.assertEqual(naive, ["data_gradient"] * 4)

    def test_each_card_has_its_makers_peaks(self):
        for card, precision, tflops, gb_per_sec in [
            ("t4", "fp16", 65, 320),
            ("v100", "fp16", 125, 900),
            ("l4", "fp16", 121, 300),
            ("rtx3090", "tf32", 35.6, 936),
            ("rtx4090", "fp16", 165.2, 1008),
            ("rtx5090", "fp32", 104.8, 1792),
        ]:
            bound = self.plan(card, "lenet", f"--precision={precision}")["bound"]
            self.assertAlmostEqual(bound["peak_flops_per_sec"] / tflops / 1e12, 1, delta=0.01)
            self.assertAlmostEqual(bound["peak_bytes_per_sec"] / gb_per_sec / 1e9, 1, delta=0.01)

    def test_a_4_gb_card_keeps_what_fits(self):
        for batch, least in [(32, 20), (48, 4)]:
            plan = self.plan("gtx970", "vgg16", f"--batch_size={batch}")
            self.assertGreaterEqual(len(winograd_operations(plan)), least)
            steps = [operation["steps"] for operation in plan["operations"]]
            self.assertEqual(steps.count("product+bias+relu"), 15)
            self.assertLessEqual(plan["memory_bytes"], plan["usable_bytes"])

    def test_a_plan_says_what_is_left_out(self):
        require_module(13)
        plan = self.json("plan", "--card=h100", "--model=lenet", CNNBENCH_WITHOUT="folds,branch")
        self.assertIn("leaves out folds, branch,", " ".join(plan["notes"]))

    def test_the_largest_batch_fits_and_one_more_does_not(self):
        largest = self.plan("gtx970", "vgg16", "--batch_size=1")["largest_batch_size"]
        plan = self.plan("gtx970", "vgg16", f"--batch_size={largest}")
        self.assertLessEqual(plan["memory_bytes"], plan["usable_bytes"])
        flags = ["plan", "--card=gtx970", "--model=vgg16", f"--batch_size={largest + 1}"]
        self.assert_refused(flags, f"--batch_size={largest}", status=4)

    def test_a_tensor_past_31_bits_is_refused_by_that_name(self):
        require_module(13)
        flags = ["plan", "--card=h100", "--model=vgg16", "--use_fp16", "--batch_size=669"]
        self.assert_refused(flags, "2^31 values", "--batch_size=668", status=4)

    def test_newer_precisions_are_refused_on_older_cards(self):
        require_module(12)
        for card, precision in [("p40", "tf32"), ("rtx2080", "bf16")]:
            flags = ["plan", f"--card={card}", f"--precision={precision}"]
            self.assert_refused(flags, precision, "compute capability 8.0")

    def test_an_old_card_with_the_new_module_alone_is_told_what_to_fetch(self):
        require_module(13)
        for name in ("cnnbench", "libcnnbench_cuda13.so"):
            shutil.copy(PROGRAM.parent / name, self.folder)
        command = [self.folder / "cnnbench", "plan", "--card=p40"]
        result = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(result.returncode, 3)
        self.assertIn("CNNBENCH_FETCH_CUDA=12", result.stderr)

    def test_another_cudnn_on_the_library_path_is_not_mixed_in(self):
        require_module(12)
        require_module(13)
        ldd = ["ldd", PROGRAM.parent / "libcnnbench_cuda12.so"]
        other = re.search(r"=> (.*)/libcudnn\.so", subprocess.check_output(ldd, text=True))[1]
        flags = ["plan", "--card=h100", "--model=lenet"]
        loads = self.cnnbench(*flags, LD_LIBRARY_PATH=other, LD_DEBUG="files").stderr
        parts = re.findall(r"calling init: (.*)/libcudnn", loads)
        self.assertGreater(len(parts), 3)
        self.assertNotIn(other, parts)

    def test_a_module_of_another_build_is_refused(self):
        require_module(13)
        shutil.copy(PROGRAM, self.folder)
        module = (PROGRAM.parent / "libcnnbench_cuda13.so").read_bytes()
        identities = set(re.findall(rb"[0-9a-f]{40}(?=\0)", PROGRAM.read_bytes()))
        for identity in identities:
            module = module.replace(identity, b"0" * 40)
        (self.folder / "libcnnbench_cuda13.so").write_bytes(module)
        command = [self.folder / "cnnbench", "plan", "--card=h100"]
        result = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(result.returncode, 3)
        self.assertIn("another build", result.stderr)
