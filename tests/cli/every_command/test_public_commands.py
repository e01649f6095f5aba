"""Command lines for tf_cnn_benchmarks as public scripts and guides have them."""

import shlex

from images import example, flat_image, write_shards
from program import ProgramTest

SMALL = "--batch_size=1", "--num_batches=1", "--num_warmup_batches=0"

# Each with what the record must say.
RUNS = [
    (
        "--num_gpus=1 --batch_size=32 --model=resnet50 --variable_update=parameter_server",
        {"model": "resnet50"},
    ),
    ("--num_gpus=1 --model resnet50 --batch_size 32 --num_batches 200", {"model": "resnet50"}),
    ("--model=resnet50 --batch_size=64 --local_parameter_device=gpu", {"model": "resnet50"}),
    (
        "--model resnet101 --batch_size 64 --num_batches 5000 --variable_update horovod "
        "--train_dir=training_logs --summary_verbosity=3 --save_summaries_steps=10",
        {"model": "resnet101"},
    ),
    ("--model=lenet --num_batches=2500 --print_training_accuracy=True", {"model": "lenet"}),
    (
        "--model=googlenet --print_training_accuracy=True --num_gpus=1 --xla",
        {"model": "googlenet"},
    ),
    (
        "--device=CPU --batch_size=64 --model=resnet50 --variable_update=parameter_server "
        "--data_format=NHWC",
        {"model": "resnet50"},
    ),
    (
        "--device=cpu --data_format=NHWC --num_warmup_batches=0  --model=alexnet --batch_size=32 "
        "--num_intra_threads=19 --num_batches=10",
        {"model": "alexnet", "num_intra_threads": 19},
    ),
    (
        "--forward_only=True --device=cpu --mkl=True --kmp_blocktime=0 --nodistortions "
        "--model=resnet50 --data_format=NCHW --batch_size=1 --num_inter_threads=1 "
        "--num_intra_threads=4",
        {"forward_only": True, "num_intra_threads": 4},
    ),
    (
        "--forward_only=True --data_format=NHWC --device=cpu --batch_size=128 "
        "--num_inter_threads=0 --num_intra_threads=2 --nodistortions --model=inception3 "
        "--kmp_blocktime=0 --num_batches=20 --num_warmup_batches 0",
        {"model": "inception3", "forward_only": True},
    ),
    (
        "--forward_only --data_format NHWC --model googlenet --batch_size 32 --optimizer rmsprop "
        "--num_batches 100",
        {"forward_only": True, "optimizer": "rmsprop"},
    ),
    (
        "--device=cpu --mkl=True --data_format=NCHW "
        "--kmp_affinity='granularity=fine,noverbose,compact,1,0' --kmp_blocktime=1 "
        "--kmp_settings=1 --num_warmup_batches=20 --batch_size=32 --num_batches=30 "
        "--model=googlenet",
        {"model": "googlenet"},
    ),
    (
        "--data_format=NCHW --batch_size=256 --num_batches=100 --model=resnet50 "
        "--optimizer=momentum --variable_update=replicated --all_reduce_spec=nccl --nodistortions "
        "--gradient_repacking=2 --datasets_use_prefetch=True --per_gpu_thread_count=2 "
        "--loss_type_to_report=base_loss --compute_lr_on_cpu=True --single_l2_loss_op",
        {"optimizer": "momentum", "momentum": 0.9},
    ),
    (
        "--model=resnet50 --data_name=imagenet --num_batches=1000 --eval=False "
        "--forward_only=False --print_training_accuracy=True --num_gpus=1 "
        "--num_warmup_batches=20 --batch_size=64",
        {"forward_only": False, "data_name": "imagenet"},
    ),
    (
        "--device=cpu --mkl=True --nodistortions --model=resnet50 --data_format=NCHW "
        "--batch_size=32 --num_inter_threads=2 --num_intra_threads=3 "
        "--data_dir=imagenet-TFrecord --data_name=imagenet",
        {"data_dir": "imagenet-TFrecord", "data_name": "imagenet"},
    ),
]

# Each with how many GPUs it takes.
SEVERAL = [
    (
        "--data_format=NCHW --batch_size=4 --model=alexnet --optimizer=momentum "
        "--variable_update=replicated --gradient_repacking=8 --num_gpus=2 --num_batches=10000 "
        "--weight_decay=1e-4",
        2,
    ),
    (
        "--data_format=NCHW --batch_size=256 --model=resnet50 --optimizer=momentum "
        "--variable_update=replicated --nodistortions --gradient_repacking=8 --num_gpus=4 "
        "--num_epochs=90 --weight_decay=1e-4 --use_fp16=True",
        4,
    ),
    (
        "--local_parameter_device=gpu --num_gpus=8 --batch_size=64 --model=vgg16 "
        "--variable_update=replicated --use_nccl=True",
        8,
    ),
]

# Each with the flag that the refusal must name.
REFUSALS = [
    (
        "--data_format=NHWC --batch_size=32 --model=alexnet --print_training_accuracy=True "
        "--num_batches=100 --job_name=ps --ps_hosts=ps:8888 --worker_hosts=a:8888,b:8888 "
        "--task_index=0 --cross_replica_sync=True",
        "--job_name",
    ),
    (
        "--data_format=NCHW --batch_size=64 --num_batches=1000 --model=resnet50 --optimizer=sgd "
        "--variable_update=distributed_replicated --cross_replica_sync=True "
        "--local_parameter_device=gpu --num_gpus=8 --nodistortions --display_every=10 "
        "--worker_hosts=a:8888 --ps_hosts=ps:8888 --job_name=worker --task_index=0",
        "--job_name",
    ),
]


class PublicCommands(ProgramTest):
    def test_they_run_unchanged_but_for_size(self):
        write_shards(self.folder / "imagenet-TFrecord", "train", [[example(flat_image(7), 1000)]])
        for line, settings in RUNS:
            with self.subTest(line):
                record = self.json(*shlex.split(line), *SMALL)
                self.assertGreater(record["images_per_sec"], 0)
                self.assertEqual({name: record["config"][name] for name in settings}, settings)

    def test_those_for_several_gpus_look_for_them(self):
        self.environment["CUDA_VISIBLE_DEVICES"] = ""
        for line, count in SEVERAL:
            with self.subTest(line):
                self.assert_refused(shlex.split(line), f"{count} GPUs are asked for", status=3)

    def test_they_are_refused_for_their_reason(self):
        for line, flag in REFUSALS:
            with self.subTest(line):
                self.assert_refused(shlex.split(line), flag, "not supported")
