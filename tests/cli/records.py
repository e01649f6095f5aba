"""Invented records, for testing what reads them. None of these figures was measured."""

import json
import random

HOSTILE = '=1+1|</script><img src=x onerror="alert(1)">\n[a](b), *c* \x1b[2J'
LAYERS = [("conv1", "conv", 0.5), ("bn1+relu1", "batch_norm+relu", 0.2), ("fc", "dense", 0.3)]


def record(speed, *, card="Tesla P40", driver="550.54", day=1, slow_layer=None, **config):
    """`slow_layer` takes all the time by which the step is longer than at 100 images/sec."""
    config = {
        "model": "resnet50",
        "data_name": "imagenet",
        "batch_size": 8,
        "num_batches": 40,
        "precision": "fp32",
        "optimizer": "sgd",
        **config,
    }
    step = config["batch_size"] / speed
    usual_step = config["batch_size"] / 100 if slow_layer else step
    noise = random.Random(speed)
    return {
        "format": 1,
        "complete": True,
        "config": config,
        "device": {"kind": "cpu" if "CPU" in card else "gpu", "name": card},
        "environment": {"date": f"2026-03-{day:02}T12:00:00Z", "libraries": {"driver": driver}},
        "images_per_sec": speed,
        "step_seconds": [step * noise.gauss(1, 0.005) for _ in range(config["num_batches"])],
        "layers": [
            {
                "name": name,
                "type": kind,
                "forward_seconds": share * usual_step / 3,
                "backward_seconds": share * usual_step * 2 / 3
                + (step - usual_step) * (name == slow_layer),
                "flops": 0 if "norm" in kind else int(share**3 * 1e12),
                "bytes": 10**9,
                "engines": ["engine 7" if name == slow_layer else "engine 1"],
            }
            for name, kind, share in LAYERS
        ],
    }


def telemetry(clock, reasons=()):
    return [
        {
            "seconds": second / 2,
            "sm_clock_mhz": clock - second,
            "temperature_c": 60 + second,
            "throttle_reasons": list(reasons),
        }
        for second in range(6)
    ]


def repeats(speed, count=6, **details):
    return [record(speed * (1 + 0.002 * (run - count / 2)), **details) for run in range(count)]


def on(run, host, uuid="", label=""):
    """Puts the run on a machine."""
    run["environment"] |= {"host": label or host, "label": label}
    run["device"]["uuid"] = uuid
    return run


def fleet(speeds, **details):
    return [
        on(record(speed, **details), f"vm-{index:02}", f"GPU-{index:08x}")
        for index, speed in enumerate(speeds)
    ]


def suite(card, pace, fp16_gain, watts):
    """The standard suite, as a card of this pace would run it."""
    runs = []
    for model, speed in ("resnet50", 1), ("inception3", 0.65), ("vgg16", 0.6), ("alexnet", 11):
        for batch in 8, 32:
            for precision, gain in ("fp32", 1), ("fp16", fp16_gain):
                rate = pace * speed * gain * (batch / 32) ** (pace / 1000)
                runs += repeats(
                    rate, 5, card=card, model=model, batch_size=batch, precision=precision
                )
    for run in runs:
        on(run, f"desk of {watts}", f"GPU-{watts}")
        run |= {"watts": watts, "images_per_joule": run["images_per_sec"] / watts}
        run |= {"temperature_c": 71, "peak_share": 0.42}
    return runs


def save(path, *records):
    """One record as the file `path`, which ends in .json, or any number in the folder `path`."""
    if path.suffix == ".json":
        path.write_text(json.dumps(*records))
        return path
    path.mkdir(exist_ok=True)
    for number, each in enumerate(records, len(list(path.iterdir()))):
        (path / f"{number}.json").write_text(json.dumps(each))
    return path
