"""The unchanged program and CUDA back end, on stand-ins for two GPUs and NCCL."""

import json
import signal

from ranks import (
    HOROVOD,
    MPI_MODULE,
    SHORT,
    STANDIN_MULTI_GPU,
    TwoGpuTest,
    mpirun,
    needs_mpi,
    needs_standin,
)

FP16 = "--precision=fp16"


@needs_standin
class ThroughNccl(TwoGpuTest):
    def setUp(self):
        super().setUp()
        self.module.unlink()
        self.module.symlink_to(STANDIN_MULTI_GPU)
        self.load_standin_nccl()
        self.one = [self.program]
        self.two = [self.program, "--num_gpus=2"]

    def train(self, *flags, status=0):
        small = "--model=small.json", "--batch_size=2", "--num_warmup_batches=0", "--num_batches=3"
        layers = [{"name": f"f{units}", "type": "dense", "units": units} for units in (9, 3)]
        model = {"format": 1, "name": "small", "input": 5, "classes": 3, "layers": layers}
        (self.folder / "small.json").write_text(json.dumps(model))
        return self.execute(*self.two, *small, "--json=run.json", *flags, status=status)

    def test_two_gpus_at_batch_4_train_as_one_at_batch_8(self):
        self.assert_trains_as_one(self.one, self.two, self.write_images())

    def test_so_do_gpus_that_store_fp16_gradients_differently(self):
        self.answer(STANDIN_ODD_GPU="old")
        self.assert_trains_as_one(self.one, self.two, FP16)
        self.assertIn("tf32 on rank 0 and fp32 on rank 1", self.train(status=2).stderr)

    def test_one_record_has_each_gpu_in_the_order_given(self):
        text = self.train("--gpu_indices=1,0", "--layers", "--trace_file=trace.json").stdout
        run = self.record()
        self.assertIn("['/gpu:1', '/gpu:0']", text)
        self.assertEqual(text.count("total images/sec"), 1)
        self.assertEqual([replica["device"]["index"] for replica in run["replicas"]], [1, 0])
        self.assertEqual(run["environment"]["libraries"]["NCCL"], "2.28.9")
        self.assertTrue(run["replicas_equal"] and run["layers"])
        self.assertNotIn("call by call", text)

    def test_where_one_cannot_capture_none_does(self):
        self.answer(STANDIN_ODD_GPU="no_graphs")
        self.assertIn("call by call", self.train().stdout)

    def test_all_skip_a_step_that_overflows_on_any(self):
        scaling = "--fp16_enable_auto_loss_scale", "--fp16_inc_loss_scale_every_n=1"
        text = self.train(FP16, *scaling, "--fp16_loss_scale=65536", "--num_batches=24").stdout
        self.assertRegex(text, r"Note: 1?\d of the timed steps overflowed")
        self.assertTrue(self.record()["replicas_equal"])

    def test_a_wrong_sum_gives_no_result(self):
        self.answer(STANDIN_NCCL_FAULT="wrong_sum")
        self.assertIn("differs between ranks 0 and 1", self.train(status=1).stderr)
        self.assertEqual((self.record()["complete"], self.record()["images_per_sec"]), (False, 0))

    def test_a_lost_link_ends_the_job(self):
        self.answer(STANDIN_NCCL_FAULT="lost_link")
        self.assertRegex(self.train(status=3).stderr, r"rank 1 \(gpu:1\): NCCL .* network error")

    def test_nccl_takes_its_memory_before_the_model_does(self):
        self.answer(STANDIN_NCCL_FAULT="full_card")
        self.train()
        self.answer(NCCL_RUNTIME_CONNECT=1)
        self.assertIn("NCCL failed while summing", self.train(status=3).stderr)

    def test_a_failure_names_the_limits_of_a_container(self):
        self.answer(STANDIN_NCCL_FAULT="lost_link")
        dockers = "shm /dev/shm tmpfs rw,nosuid,nodev,size=65536k,inode64 0 0"
        self.write("proc/self/mounts", dockers)
        self.write("proc/self/limits", "Max locked memory         8388608     8388608     bytes")
        said = self.train(status=3).stderr
        self.assertRegex(said, r"/dev/shm holds only 64(\.0)? MiB.*--shm-size=1g")
        self.assertNotIn("memlock", said)

        self.write("proc/self/mounts", f"{dockers}\nshm /dev/shm tmpfs rw,size=1048576k 0 0")
        self.write("sys/class/infiniband/mlx5_0", "")
        said = self.train(status=3).stderr
        self.assertRegex(said, r"Only 8(\.0+)? MiB of memory may be locked.*--ulimit memlock=-1")
        self.assertNotIn("/dev/shm", said)

        self.write("proc/self/mounts", "tmpfs /dev/shm tmpfs rw,nosuid,nodev 0 0")
        self.write("proc/self/limits", "Max locked memory         unlimited   unlimited   bytes")
        self.assertNotIn("docker", self.train(status=3).stderr)

    def test_only_an_exchange_needs_nccl(self):
        self.answer(CNNBENCH_NCCL="/absent/libnccl.so.2")
        self.assertEqual(self.train(status=3).stderr.count("need NCCL"), 1)
        for flag in "--num_gpus=1", "--variable_update=independent", "--forward_only":
            self.train(flag)

    def test_an_nccl_beside_cudnn_that_does_not_load_is_named_with_the_reason(self):
        wheel = self.folder / "site/nvidia"
        for name in "cudnn", "nccl":
            (wheel / name / "lib").mkdir(parents=True)
        cudnn = wheel / "cudnn/lib/libcudnn.so.9"
        (self.folder / "cudnn.cpp").write_text('extern "C" int cudnnGetVersion() { return 91002; }')
        self.execute("c++", "-shared", "-fPIC", "cudnn.cpp", "-o", cudnn)
        (self.libraries / cudnn.name).symlink_to(cudnn)
        (wheel / "nccl/lib/libnccl.so.2").write_text("damaged")
        del self.environment["CNNBENCH_NCCL"]
        self.assertIn("/nccl/lib/libnccl.so.2: file too short", self.train(status=3).stderr)

    def test_ranks_with_different_nccls_are_refused(self):
        self.answer(STANDIN_NCCL_FAULT="other_version")
        self.assertIn("2.28.9 on rank 0 and 2.27.7 on rank 1", self.train(status=3).stderr)

    @needs_mpi
    def test_under_mpirun_each_rank_takes_a_gpu(self):
        (self.folder / MPI_MODULE.name).symlink_to(MPI_MODULE)
        self.two = [*mpirun(2), self.program, HOROVOD]
        self.train()
        self.assertEqual([one["device"]["index"] for one in self.record()["replicas"]], [0, 1])
        self.answer(cuDeviceGetCount=1)
        self.assertIn("2 ranks would share gpu:0", self.train(status=3).stderr)


class StartingRanks(TwoGpuTest):
    APART = ("--num_gpus=2", "--variable_update=independent")

    def test_more_gpus_than_there_are_is_status_3(self):
        self.assert_refused([*SHORT, "--num_gpus=3"], "3 GPUs", "shows 2", status=3)
        self.assert_refused([*SHORT, "--gpu_indices=0,5"], "no gpu:5", status=3)
        self.remove_libraries()
        self.assert_refused([*SHORT, "--num_gpus=2"], "2 GPUs", status=3)

    def test_flags_that_disagree_are_refused(self):
        self.assert_refused(["--gpu_indices=0,0"], "twice")
        self.assert_refused(["--gpu_indices=0,"], "--gpu_indices has an empty item")
        self.assert_refused(["--gpu_indices=0,1", "--num_gpus=3"], "more than the 2")
        self.assert_refused(["--device=gpu:1", "--num_gpus=2"], "more than the 1")
        self.assert_refused(["check", "--num_gpus=2"], "one device")

    def test_a_dead_rank_ends_the_job(self):
        errors = self.assert_ends_without(self.start_training(self.program, *self.APART))
        self.assertIn("rank 1 (gpu:1) died of a signal", errors)

    def test_an_interrupt_leaves_an_incomplete_record(self):
        process = self.start_training(self.program, *self.APART)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
        self.assertEqual(process.returncode, 128 + signal.SIGINT)
        self.assertEqual((self.record()["complete"], len(self.record()["replicas"])), (False, 2))
        self.assertIn("It was interrupted after", " ".join(self.record()["notes"]))
