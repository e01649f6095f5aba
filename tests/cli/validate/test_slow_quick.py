from program import ProgramTest


class Quick(ProgramTest):
    def test_it_times_its_three_models_in_each_precision_that_it_checked(self):
        result = self.json("quick", "--device=cpu")
        precisions = result["check"]["precisions"]
        self.assertEqual(
            [(row["model"], row["precision"]) for row in result["rows"]],
            [(model, each) for model in ("resnet50", "vgg16", "mlp") for each in precisions],
        )
        self.assertIn(result["verdict"], ("unknown", "disturbed"))
