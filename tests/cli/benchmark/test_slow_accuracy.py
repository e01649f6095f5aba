"""The commands of docs/data.md and docs/speedup.md, on Fashion-MNIST."""

from program import TOP, ProgramTest

DATA = "--data_dir=/usr/share/datasets/fashion-mnist"


class FashionMnist(ProgramTest):
    def test_the_example_reaches_89_percent(self):
        model = TOP / "models" / "examples" / "fashion.json"
        record = self.json(DATA, f"--model={model}", "--optimizer=momentum", "--num_epochs=2")
        self.assertGreaterEqual(record["test_accuracy"], 0.89)

    def test_mlp_reaches_85_percent(self):
        flags = ["--model=mlp", "--optimizer=adam", "--batch_size=250", "--num_epochs=2"]
        record = self.json(DATA, *flags, "--piecewise_learning_rate_schedule=0.001;1.5;0.0002")
        self.assertGreaterEqual(record["test_accuracy"], 0.85)

    def test_pre_training_lowers_each_layers_reconstruction_error(self):
        runs = self.json("speedup", DATA)["baseline_runs"]
        self.assertEqual(len(runs), 4)
        for run in runs[:3]:
            self.assertLess(run["loss"][-1], 0.7 * run["warmup_loss"][0])
