import unittest

from peer.update import first_change

SETTINGS = {
    "learning_rate": "0.1",
    "momentum": "0.5",
    "rmsprop_decay": "0.75",
    "rmsprop_epsilon": "1",
    "adam_beta1": "0.9",
    "adam_beta2": "0.96",
    "adam_epsilon": "0.4",
}


class UpdateTest(unittest.TestCase):
    def test_first_changes_match_worked_examples(self):
        for optimizer, wanted in [
            ("sgd", -0.3),
            ("momentum", -0.45),
            ("rmsprop", -0.3 / 2),
            ("adam", -0.2 * 0.3 / (0.6 + 0.4)),
        ]:
            change = first_change(SETTINGS | {"optimizer": optimizer}, 3.0)
            self.assertAlmostEqual(change, wanted, msg=optimizer)
