from cards import CARDS, CardTest


class EveryModel(CardTest):
    def test_cudnn_has_an_engine_for_every_convolution_on_every_card(self):
        for model in self.json("models"):
            for card, (_, precisions) in CARDS.items():
                for precision in precisions:
                    flags = [f"--data_name={model['data_name']}", f"--precision={precision}"]
                    with self.subTest(model["name"], card=card, flags=flags):
                        plan = self.plan(card, model["name"], "--batch_size=8", *flags)
                        self.assert_every_product_has_an_engine(plan)
