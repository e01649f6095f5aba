from cards import CARDS, CardTest
from program import TINY

# Published dense TFLOP/s by precision, with fp32 sums, and GB/s. The H100's tensor rates are
# published for 1830 MHz, and a bound must allow the 1980 MHz that the card can reach.
PUBLISHED = {
    "gtx970": ({"fp32": 3.92}, 224),
    "p40": ({"fp32": 11.76, "fp16": 11.76}, 346),
    "v100": ({"fp32": 15.7, "fp16": 125}, 900),
    "t4": ({"fp32": 8.1, "fp16": 65}, 320),
    "rtx3090": ({"fp32": 35.6, "tf32": 35.6, "fp16": 71}, 936),
    "l4": ({"fp32": 30.3, "tf32": 60, "bf16": 121}, 300),
    "rtx4090": ({"fp32": 82.6, "tf32": 82.6, "bf16": 165.2}, 1008),
    "rtx5090": ({"fp32": 104.8, "tf32": 104.8, "bf16": 209.5}, 1792),
    "rtx2080": ({"fp32": 10.1, "fp16": 40.3}, 448),
    "a100": ({"fp32": 19.5, "tf32": 156, "bf16": 312}, 1555),
    "h100": ({"fp32": 66.9, "tf32": 494.7 * 1980 / 1830, "fp16": 989.4 * 1980 / 1830}, 3350),
}


class Bound(CardTest):
    def test_the_peaks_are_the_published_ones(self):
        self.assertEqual(set(PUBLISHED), set(CARDS))
        for card, (teraflops, gigabytes) in PUBLISHED.items():
            for precision, rate in teraflops.items():
                with self.subTest(card=card, precision=precision):
                    bound = self.plan(card, "mlp", f"--precision={precision}")["bound"]
                    self.assertAlmostEqual(bound["peak_flops_per_sec"] / rate / 1e12, 1, delta=0.01)
                    self.assertAlmostEqual(
                        bound["peak_bytes_per_sec"] / gigabytes / 1e9, 1, delta=0.01
                    )

    def test_each_operation_is_bound_by_its_slowest_need_and_the_step_by_their_sum(self):
        plan = self.plan("a100", "mlp")
        bound = plan["bound"]
        sums = dict.fromkeys(("arithmetic", "memory", "launches"), 0)
        for operation in plan["operations"]:
            needs = {
                "arithmetic": operation["flops"] / bound["peak_flops_per_sec"],
                "memory": operation["bytes"] / bound["peak_bytes_per_sec"],
                "launches": operation["launches"] * bound["launch_seconds"],
            }
            self.assertEqual(operation["bound_by"], max(needs, key=needs.get))
            self.assertAlmostEqual(operation["bound_seconds"] / max(needs.values()), 1)
            sums[operation["bound_by"]] += operation["bound_seconds"]
        for limit, seconds in sums.items():
            self.assertAlmostEqual(bound["seconds_by_limit"][limit] / seconds, 1)
        self.assertAlmostEqual(bound["images_per_sec"] * sum(sums.values()), 500)
        text = self.cnnbench("plan", "--card=a100", "--model=mlp").stdout
        self.assertIn(f"bound, not a measurement: at least {1e3 * bound['seconds']:.3f} ms", text)

    def test_a_cpu_has_no_known_peaks_and_so_no_bound(self):
        self.assertNotIn("bound", self.json("plan", "--device=cpu", f"--model={TINY}"))
