from cards import CARDS, CardTest

# A batch of 8 fits in the card's memory for every other pair.
BATCH_SIZES = {("gtx970", "nasnetlarge"): 2}


class EveryModel(CardTest):
    def test_cudnn_has_an_engine_for_every_convolution_on_every_card(self):
        for model in self.json("models"):
            for card, (_, precisions) in CARDS.items():
                batch_size = BATCH_SIZES.get((card, model["name"]), 8)
                for precision in precisions:
                    flags = [f"--data_name={model['data_name']}", f"--precision={precision}"]
                    with self.subTest(model["name"], card=card, flags=flags):
                        plan = self.plan(card, model["name"], f"--batch_size={batch_size}", *flags)
                        self.assert_every_product_has_an_engine(plan)

    def test_resnet_takes_compiled_engines_for_its_statistics_in_tf32(self):
        # A plan prefers a persistent batch norm, which finds its own statistics, wherever one fits.
        self.environment["CNNBENCH_WITHOUT"] = "one_launch"
        plan = self.plan("h100", "resnet50_v1.5", "--batch_size=8")
        self.assert_every_product_has_an_engine(plan)
        steps = [operation["steps"] for operation in plan["operations"]]
        self.assertGreater(steps.count("product+statistics"), 40)
