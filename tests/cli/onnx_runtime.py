"""Holds an imported model's outputs to those of ONNX Runtime."""

import numpy as np
import onnxruntime
from program import ProgramTest
from safetensors.numpy import load_file

import onnx

onnxruntime.set_default_logger_severity(3)

ONE_STEP = ["--num_batches=1", "--num_warmup_batches=0", "--dump_step=dump"]


class RuntimeTest(ProgramTest):
    def assert_same_logits(self, ours, theirs=None, *, channels_last=False, softmax=False):
        """The files may be for batches of two or of any size. We run a batch of four."""
        self.cnnbench(
            f"--model={ours}", "--device=cpu", "--forward_only", "--batch_size=4", *ONE_STEP
        )
        dump = load_file(self.folder / "dump")
        images = dump["input"] if channels_last else dump["input"].transpose(0, 3, 1, 2)
        session = onnxruntime.InferenceSession(self.folder / (theirs or ours))
        name = session.get_inputs()[0].name
        expected = np.concatenate([session.run(None, {name: x})[0] for x in np.split(images, 2)])
        logits = dump["logits"]
        if softmax:
            expected, logits = (x - x.mean(1, keepdims=True) for x in (np.log(expected), logits))
        lengths = np.linalg.norm(expected, axis=1)
        error = (np.linalg.norm(logits - expected, axis=1) / lengths).max()
        print(f"{ours}: {error:.1e}")
        self.assertLess(error, 1e-4)
        # Logits that hardly depend on the image would prove nothing.
        self.assertGreater(np.linalg.norm(expected[0] - expected[1]) / lengths[0], 1e-3)

    def assert_same_outputs(self, ours, *, channels_last=False, batch_size=2):
        """Holds every output of the dump to the value of its name. Returns their number.

        A file that was exported for training runs as for inference on both sides."""
        flags = f"--model={ours}", "--device=cpu", f"--batch_size={batch_size}"
        self.cnnbench(*flags, "--forward_only", *ONE_STEP)
        dump = load_file(self.folder / "dump")
        model = _for_inference(onnx.load(self.folder / ours))
        outputs = {key[7:]: y for key, y in dump.items() if key.startswith("output.")}
        if "logits" in dump:
            outputs[model.graph.output[0].name] = dump["logits"]
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        session = onnxruntime.InferenceSession(model.SerializeToString())
        port = session.get_inputs()[0]
        images = dump["input"] if channels_last else np.moveaxis(dump["input"], -1, 1)
        images = images[:, :, 0] if images.ndim > len(port.shape) else images
        for name, theirs in zip(outputs, session.run(None, {port.name: images}), strict=True):
            # A value inside a file from Keras may be in either layout.
            y = outputs[name]
            is_last = channels_last and theirs.shape == y.shape
            expected = (theirs if is_last else np.moveaxis(theirs, 1, -1)).reshape(batch_size, -1)
            lengths = np.linalg.norm(expected, axis=1)
            error = (np.linalg.norm(y.reshape(batch_size, -1) - expected, axis=1) / lengths).max()
            self.assertLess(error, 1e-4, name)
            self.assertGreater(np.linalg.norm(expected[0] - expected[1]) / lengths[0], 1e-3, name)
        return len(outputs)


def _for_inference(model):
    for node in model.graph.node:
        if node.op_type == "BatchNormalization":
            del node.output[1:]
            for attribute in node.attribute:
                if attribute.name == "training_mode":
                    attribute.i = 0
        if node.op_type == "Dropout":
            del node.input[1:]
    return model
