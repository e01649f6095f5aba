"""The first update of each optimiser, by TensorFlow 1's formulas."""

from collections.abc import Mapping
from typing import Any

from peer.error import BAD_INPUT, PeerError

Values = Any  # a float or a tensor


def first_change(settings: Mapping[str, str], gradient: Values) -> Values:
    """What is added to a parameter, given its gradient after weight decay and clipping."""
    rate = float(settings["learning_rate"])
    match settings["optimizer"]:
        case "sgd":
            return -rate * gradient
        case "momentum":
            # Nesterov's look-ahead, with a velocity that so far holds this gradient alone.
            return -rate * (gradient + float(settings["momentum"]) * gradient)
        case "rmsprop":
            # The mean square starts at 1, and momentum has nothing to carry yet.
            decay = float(settings["rmsprop_decay"])
            mean_square = decay + (1 - decay) * gradient**2
            return -rate * gradient / (mean_square + float(settings["rmsprop_epsilon"])) ** 0.5
        case "adam":
            beta1, beta2 = float(settings["adam_beta1"]), float(settings["adam_beta2"])
            rate *= (1 - beta2) ** 0.5 / (1 - beta1)
            mean, mean_square = (1 - beta1) * gradient, (1 - beta2) * gradient**2
            return -rate * mean / (mean_square**0.5 + float(settings["adam_epsilon"]))
    raise PeerError(BAD_INPUT, f"the optimizer '{settings['optimizer']}' is unknown")
