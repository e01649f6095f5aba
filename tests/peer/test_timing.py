import json
import unittest

from peer.error import FAILED, PeerError
from peer.job import Sample
from peer.results import json_text, summarise, table
from peer.rounds import OURS, Contender, alternate, batch_counts


def contender(name, rates, turns=None):
    """Gives these rates, the trial's first, and fails when they run out."""
    left = list(rates)

    def measure(batches, warmup_batches):
        if turns is not None:
            turns.append(name)
        if not left:
            raise PeerError(FAILED, "out of memory")
        return Sample(left.pop(0), 10**6, 1.0, {})

    return Contender(name, measure)


def race(ours, *peers):
    alternate([ours, *peers], batch_size=8, rounds=3, seconds=1, progress=lambda text: None)
    config = {"model": "m", "batch_size": 8, "precision": "fp32", "optimizer": "sgd"}
    return summarise(ours, peers) | {"config": config, "processor": "test"}


class TimingTest(unittest.TestCase):
    def test_a_turn_fills_its_seconds(self):
        self.assertEqual(batch_counts(800, 8, 4), (400, 100))
        self.assertEqual(batch_counts(0.5, 8, 4), (2, 2))

    def test_all_set_up_first_and_then_the_order_rotates(self):
        turns = []
        race(*(contender(name, [1] * 4, turns) for name in "abc"))
        self.assertEqual("".join(turns), "abc" + "abc" + "bca" + "cab")

    def test_the_ratio_is_of_medians_without_the_trial_and_against_the_fastest(self):
        result = race(
            contender(OURS, [1, 30, 90, 20]),
            contender("slow", [99, 10, 10, 99]),
            contender("fast", [1, 20, 20, 20]),
        )
        self.assertEqual([row["ratio"] for row in result["pytorch"]], [3, 1.5])
        self.assertEqual((result["best"], result["ratio_to_best"]), ("fast", 1.5))

    def test_a_failed_variant_is_a_row_and_qualifies_the_verdict(self):
        ours, steady = contender(OURS, [1] * 4), contender("steady", [1] * 4)
        lines = table(race(ours, steady, contender("broken", [9, 9])))
        self.assertRegex(lines[-2], "broken +failed: out of memory")
        self.assertIn("steady; 1 failed", lines[-1])

    def test_there_is_no_ratio_when_every_variant_fails(self):
        result = race(contender(OURS, [1] * 4), contender("broken", []))
        self.assertIsNone(result["ratio_to_best"])
        self.assertIn("No PyTorch variant", table(result)[-1])

    def test_our_own_failure_ends_the_run(self):
        with self.assertRaises(PeerError):
            race(contender(OURS, [1]), contender("steady", [1] * 4))

    def test_results_hold_no_absolute_paths(self):
        text = json_text({"command": "scripts/x --model=/home/me/m.json '/a/b.so:/c/d.so' n/sec"})
        self.assertEqual(json.loads(text)["command"], "scripts/x --model=m.json 'b.so:d.so' n/sec")
