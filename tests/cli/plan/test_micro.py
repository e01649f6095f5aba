import json
import subprocess

from program import PROGRAM, TINY, ProgramTest

SMALL = ["--device=cpu", f"--model={TINY}", "--batch_size=2"]
QUICK = [*SMALL, "--iterations=2"]
# An input with fewer channels than a vector has would be stored unlike the other two.
TWINS = {
    "format": 1,
    "name": "twins",
    "input": [6, 6, 16],
    "classes": 3,
    "layers": [
        *({"name": name, "type": "conv", "filters": 16, "kernel": 3} for name in "abc"),
        {"name": "wide", "type": "conv", "filters": 16, "kernel": [1, 3], "stride": 2},
        {"name": "classes", "type": "dense", "units": 3},
    ],
}


class Micro(ProgramTest):
    program = PROGRAM.with_name("cnnbench-micro")

    def names(self, *flags):
        listed = self.cnnbench("--device=cpu", "--benchmark_list_tests", *flags).stdout
        return [line.split("/")[:3] for line in listed.splitlines()]

    def test_the_cases_add_up_to_the_planned_step(self):
        (self.folder / "twins.json").write_text(json.dumps(TWINS))
        flags = ["--device=cpu", f"--model={self.folder / 'twins.json'}", "--batch_size=2"]
        command = [PROGRAM, "plan", *flags, "--json=-"]
        plan = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        result = self.json(*flags, "--iterations=2")
        (model,) = result["models"]
        cases = model["cases"]
        for key in ("flops", "bytes", "launches"):
            self.assertEqual(sum(case[key] * case["count"] for case in cases), plan[key])
        counts = {case["shape"]: case["count"] for case in cases if "weight" in case["steps"]}
        self.assertEqual(
            counts, {"2x6x6x16_to_16_k3_s1": 3, "2x6x6x16_to_16_k1x3_s2": 1, "2x144_to_3": 1}
        )
        products = sum(case["seconds"] * case["count"] for case in cases if case["flops"])
        self.assertAlmostEqual(model["products"]["images_per_sec"] * products, 2)
        self.assertAlmostEqual(model["step_share_of_products"], products / model["step"]["seconds"])
        for case in cases:
            rates = ("flops_per_sec", "bytes_per_sec")
            share = max(case[rate] / result["limits"][rate] for rate in rates)
            self.assertAlmostEqual(case["share_of_limit"], share)
            self.assertLessEqual(case["seconds"], case["median_seconds"])

    def test_the_default_models_reach_every_kind_of_kernel(self):
        names = self.names("--batch_size=1")
        self.assertEqual(len(names), len({tuple(name) for name in names}))
        steps = {step for _, group, _ in names for step in group.split("+")}
        kinds = """product data_gradient weight_gradient bias bias_gradient statistics normalize
            normalize_gradient relu relu6 sigmoid add pool pool_gradient gather dropout
            dropout_gradient lrn lrn_gradient loss load_batch squared_error tied_gradient update"""
        self.assertEqual(set(kinds.split()) - steps, set())

    def test_without_fusion_each_step_is_a_case(self):
        self.assertTrue(any("+" in steps for _, steps, _ in self.names(*SMALL)))
        self.assertFalse(any("+" in steps for _, steps, _ in self.names(*SMALL, "--nofuse")))

    def test_a_filter_leaves_out_the_sums_that_it_would_falsify(self):
        flags = ["--benchmark_filter=weight_gradient", "--benchmark_out=library.json"]
        (model,) = self.json(*QUICK, *flags)["models"]
        self.assertEqual(set(model), {"model", "batch_size", "kinds", "cases"})
        self.assertEqual(set(model["kinds"]), {"weight_gradient"})
        runs = json.loads((self.folder / "library.json").read_text())["benchmarks"]
        for run, case in zip(runs, model["cases"], strict=True):
            self.assertIn(case["shape"], run["name"])
            # The mean of two iterations is their median.
            self.assertAlmostEqual(run["real_time"] / case["median_seconds"], 1e6, delta=1)
            self.assertAlmostEqual(
                run["flops_per_second"] * case["median_seconds"], case["flops"], delta=1
            )

    def test_several_models_are_reported_in_turn(self):
        text = self.cnnbench(*QUICK, f"--model=extras,{TINY}").stdout
        headings = [line for line in text.splitlines() if " at batch " in line]
        models = ("extra_layers", "extra_upscaling", "extra_autoencoder", "tiny")
        self.assertEqual(headings, [f"{name} at batch 2" for name in models])
        self.assertEqual(text.count("Convolutions and GEMMs alone:"), len(models))

    def test_bad_flags_are_refused(self):
        self.assert_refused(["--model=vgg61"], "vgg61")
        self.assert_refused(["--model=lenet,,"], "empty item")
        self.assert_refused([*SMALL, "--iteration=3"], "--iterations")
        self.assert_refused([*SMALL, "--layers"], "not of 'cnnbench-micro'")
        self.assert_refused([*SMALL, "--precision=fp16"], "not available on this CPU")
        self.assert_refused([*SMALL, "--benchmark_out=absent/x.json"], "absent")
        self.assert_refused([*SMALL, "--benchmark_list_tests", "--json=x"], "times nothing")
        for pattern in ("nothing_of_this_name", "("):
            self.assert_refused([*SMALL, f"--benchmark_filter={pattern}"], "chooses no case")

    def test_it_links_no_nvidia_library(self):
        libraries = subprocess.check_output(["ldd", self.program], text=True)
        self.assertIn("libc.so", libraries)
        self.assertNotRegex(libraries, r"lib(cu|nv|nccl)")
