"""Files that tf2onnx made of Keras models."""

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from onnx_runtime import RuntimeTest

SHAPE = (64, 64, 3)


def small_cnn():
    """tf2onnx cannot convert a Sequential of Keras 3, so the model is a functional one."""
    layers = keras.layers
    stack = [layers.Rescaling(0.5, -1), layers.Conv2D(8, 3, 2, "same")]
    stack += [layers.BatchNormalization(), layers.ReLU(), layers.MaxPool2D(3, 2, "same")]
    stack += [layers.SeparableConv2D(6, 3, activation="swish"), layers.AvgPool2D(2, 2, "same")]
    stack += [layers.Flatten(), layers.Dense(16, "tanh"), layers.BatchNormalization()]
    x = images = keras.Input(SHAPE)
    for layer in stack:
        x = layer(x)
    return keras.Model(images, layers.Dense(10, "softmax")(x))


def mobilenet_v2():
    return keras.applications.MobileNetV2(SHAPE, 0.35, weights=None, classes=10)


def unet():
    layers = keras.layers
    images = keras.Input((32, 48, 3))
    top = layers.Conv2D(8, 3, padding="same", activation="relu")(images)
    middle = layers.Conv2D(12, 3, padding="same", activation="relu")(layers.MaxPool2D()(top))
    x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(16, 3, 2, "same")(middle)))
    x = layers.Concatenate()([layers.Conv2DTranspose(12, 3, 2, "same")(x), middle])
    x = layers.Concatenate()([layers.UpSampling2D()(x), top])
    x = layers.UpSampling2D(interpolation="bilinear")(layers.Conv2DTranspose(6, 2, 2)(x))
    return keras.Model(images, layers.Conv2D(3, 1, activation="softmax")(x))


class Conversions(RuntimeTest):
    def test_a_unet_has_the_values_of_onnx_runtime_before_its_softmax(self):
        keras.utils.set_random_seed(1)
        signature = [tf.TensorSpec((None, 32, 48, 3), name="x")]
        tf2onnx.convert.from_keras(unet(), signature, output_path=str(self.folder / "m.onnx"))
        self.assertEqual(self.assert_same_outputs("m.onnx", channels_last=True), 1)
        said = self.cnnbench("--model=m.onnx", "--device=cpu", "--num_batches=2").stdout
        self.assertRegex(said, "is cut at.*Softmax")

    def test_the_logits_are_those_of_onnx_runtime(self):
        for make in small_cnn, mobilenet_v2:
            keras.utils.set_random_seed(1)
            model = make()
            for layer in model.layers:
                if isinstance(layer, keras.layers.BatchNormalization):
                    layer.momentum = 0.0
            model(np.random.normal(size=(8, *SHAPE)), training=True)
            signature = [tf.TensorSpec((None, *SHAPE), name="x")]
            for way, options in ("default", {}), ("raw", {"optimizers": {}}):
                with self.subTest(make.__name__, way=way):
                    name = f"{make.__name__}_{way}.onnx"
                    path = str(self.folder / name)
                    tf2onnx.convert.from_keras(model, signature, output_path=path, **options)
                    self.assert_same_logits(name, channels_last=True, softmax=True)
                    said = self.cnnbench("models", f"--export={name}").stderr
                    self.assertRegex(said, "folded this model's batch norms.*Keras")
