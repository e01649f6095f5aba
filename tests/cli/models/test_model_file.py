import json
from pathlib import Path

from program import TINY, ProgramTest

CONV = {"name": "a", "type": "conv", "filters": 4, "kernel": 3}
DENSE = {"name": "out", "type": "dense", "units": 2}


def model(*layers, **keys):
    top = {"format": 1, "name": "m", "input": [8, 8, 3], "classes": 2}
    return json.dumps(top | {"layers": [*layers, DENSE]} | keys)


def layer(kind, **keys):
    return {"name": "b", "type": kind, **keys}


class ModelFile(ProgramTest):
    def assert_broken(self, content, *phrases):
        path = self.folder / "m.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with self.subTest(phrases):
            self.assert_refused(["--model=m.json", "--device=cpu"], "'m.json'", *phrases)

    def test_a_broken_layer_is_named_with_the_cause(self):
        for broken, cause in (
            (layer("convv"), "Did you mean 'conv'?"),
            (layer("conv", kernel=1), "'filters' is missing"),
            (layer("conv", filter=4, kernel=1), "Is 'filter' meant"),
            (layer("conv", filters=4, kernel=1, strides=2), "Did you mean 'stride'?"),
            (layer("conv", filters=0, kernel=1), "'filters' must be a whole number from 1"),
            (layer("conv", filters=2.5, kernel=1), "not 2.5"),
            (layer("conv", filters="4", kernel=1), 'not "4"'),
            (layer("conv", filters=4, kernel=[1, 2, 3]), "[height, width]"),
            (layer("conv", filters=4, kernel=1, stride=0), "'stride' must be"),
            (layer("conv", filters=4, kernel=1, bias=1), "true or false"),
            (layer("conv", filters=4, kernel=1, groups=3), "groups must divide"),
            (layer("conv", filters=4, kernel=9, padding="valid"), "larger than its input, 8x8x4"),
            (layer("conv", filters=4, kernel=3, padding=[3, 0, 0, 0]), "smaller than its 3x3"),
            (layer("conv", filters=4, kernel=3, padding="full"), "'padding' must be"),
            (layer("dense", units=1 << 24), "weights are past the limit"),
            (layer("max_pool", kernel=17, padding="same"), "past the limit of 256"),
            (layer("dropout", rate=1), "'rate' must be"),
            (layer("batch_norm", epsilon=0), "'epsilon' must be"),
            (layer("conv", filters=4, kernel=5, dilation=2, padding=0), "9x9 kernel is larger"),
            (layer("mul"), "takes two inputs"),
            (layer("mul", inputs=["a", "input"]), "multiplies 8x8x4 by 8x8x3"),
            (layer("leaky_relu", alpha=-1), "'alpha' must be"),
            (layer("silu", alpha=1), "unknown key 'alpha'"),
            (layer("slice_channels", first=2, count=3), "channels 2 to 4 of an input with 4"),
            (layer("channel_shuffle", groups=3), "groups must divide"),
            (layer("pad", padding=-4), "crops away the whole"),
            (layer("pad", padding="same"), "'padding' must be"),
            (layer("drop_path", rate=1), "'rate' must be"),
            (layer("add"), "two or more inputs"),
            (layer("add", inputs=["a", "input"]), "8x8x4 and 8x8x3"),
            (layer("add", inputs=["a"] * 257), "1 to 256 layer names"),
            (layer("relu", inputs=["a", "a"]), "takes one input"),
            (layer("relu", inputs=["out"]), "no earlier layer is called 'out'"),
            (layer("relu", inputs=["b"]), "no earlier layer is called 'b'"),
        ):
            self.assert_broken(model(CONV, broken), "layer 'b'", cause)

    def test_a_broken_model_is_refused_with_the_cause(self):
        for content, cause in (
            (model(CONV, CONV), "'a': the name is already taken"),
            (model(CONV | {"name": "x\ny"}), "no control characters"),
            (model(CONV | {"name": "grad.x"}), "kept for step dumps"),
            (model(CONV, {"type": "relu"}), "layer number 2: 'name' is missing"),
            (model(CONV, layer("relu", inputs=["input"])), "'a': nothing reads its output"),
            (model(classes=3), "each of the 3 classes"),
            (model(input=2, layers=[layer("relu")]), "no parameters"),
            (model(layers=[]), "1 to 10000 layers"),
            (model(input=[8, 8]), "[height, width, channels]"),
            (model(format=3), "newer release"),
            (model(clases=2), "unknown key 'clases'"),
            (model(learning_rate={"rates": [1, 2]}), "one entry fewer"),
            (model().replace('"classes": 2', '"classes": 2, "classes": 2'), "appears twice"),
            (model()[:-5], "not valid JSON"),
            ("", "not valid JSON"),
            ("[]", "expected a JSON object"),
            (b"\x89PNG\0\0", "not text"),
            (b"\xff\xfe{\0\0\xd8", "damaged UTF-16"),
        ):
            self.assert_broken(content, cause)
        self.assert_refused(["--model=absent.json"], "cannot read 'absent.json'")

    def test_an_export_has_the_newest_format(self):
        (self.folder / "m.json").write_text(model(CONV))
        self.assertEqual(self.json("models", "--export=m.json")["format"], 2)

    def test_limits_are_named(self):
        self.assert_broken("[" * 1000000, "nested more than 16 deep")
        self.assert_broken(" " * (8 << 20) + model(), "8.0 MiB")
        self.assert_broken(model(input=[1 << 24] * 3), "past the limit of 2,147,483,647")
        relus = [{"name": f"r{i}", "type": "relu"} for i in range(10000)]
        self.assert_broken(model(*relus), "1 to 10000 layers")

    def test_the_most_layers_train(self):
        relus = [{"name": f"r{i}", "type": "relu"} for i in range(9998)]
        (self.folder / "m.json").write_text(model(CONV, *relus))
        flags = ["--device=cpu", "--num_intra_threads=1", "--batch_size=1", "--num_batches=1"]
        self.assertTrue(self.json("--model=m.json", *flags, "--layers")["complete"])

    def test_files_as_editors_and_powershell_save_them_read_as_clean_ones(self):
        clean = self.cnnbench("models", f"--export={TINY}").stdout
        text = Path(TINY).read_text().replace("\n", "\r\n")
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            (self.folder / "m.json").write_bytes(("\ufeff" + text).encode(encoding))
            self.assertEqual(self.cnnbench("models", "--export=m.json").stdout, clean)

    def test_a_layer_may_be_named_like_anything_of_ours(self):
        def losses(*names):
            kinds = [CONV, layer("batch_norm"), layer("dropout", rate=0), layer("relu")]
            layers = [kind | {"name": name} for kind, name in zip(kinds, names, strict=True)]
            (self.folder / "m.json").write_text(model(*layers))
            job = ["--model=m.json", "--device=cpu", "--num_intra_threads=1", "--optimizer=adam"]
            self.cnnbench("check", *job)
            return self.json(*job, "--num_batches=2", "--dump_step=dump")["loss"]

        self.assertEqual(
            losses("second_moment.a", "loss", "labels", "update"),
            losses("second_moment.a", "b", "c", "second_moment.a.weight"),
        )
