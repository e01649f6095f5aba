"""Real Open MPI on the CPU."""

import json
import os
import random
import shutil
import signal

from images import example, png, write_model, write_shards
from program import PROGRAM
from ranks import HOROVOD, SHORT, RanksTest, children_of, mpirun, needs_mpi

CPU = [PROGRAM, "--device=cpu", "--num_intra_threads=1"]
TWO = [*mpirun(2), *CPU, HOROVOD]


@needs_mpi
class UnderMpirun(RanksTest):
    def test_two_ranks_at_batch_4_train_as_one_at_batch_8(self):
        self.assert_trains_as_one(CPU, TWO)

    def test_ranks_agree_on_the_last_step_of_a_duration(self):
        self.execute(*TWO, *SHORT[:2], "--duration=0.3", "--json=run.json")
        run = self.record()
        self.assertTrue(run["complete"] and run["replicas_equal"])
        self.assertEqual(run["config"]["num_batches"], len(run["step_seconds"]))

    def test_three_ranks_share_out_real_data(self):
        self.assert_trains_as_one(CPU, [*mpirun(3), *CPU, HOROVOD], self.write_images())

    def test_ranks_share_out_a_stream_and_resume_and_evaluate_together(self):
        noise = random.Random(1)
        shards = [[example(png(9, 12, noise.randbytes(324)), n % 3)] for n in range(23)]
        for split in "train", "validation":
            write_shards(self.folder / "data", split, shards)
        write_model(self.folder / "m.json", 3)
        flags = ["--model=m.json", "--data_dir=data", "--num_warmup_batches=0", "--json=run.json"]
        self.execute(*CPU, *flags, "--batch_size=6", "--num_batches=8")
        alone = self.record()["loss"]
        flags += ["--batch_size=3", "--train_dir=saved"]
        losses = []
        for _ in range(2):
            during = "--eval_during_training_every_n_steps=3", "--save_model_steps=2"
            self.execute(*TWO, *flags, "--num_batches=4", *during)
            losses += self.record()["loss"]
        for got, expected in zip(losses, alone, strict=True):
            self.assertAlmostEqual(got, expected, places=4)
        accuracy = self.record()["test_accuracy"]
        self.execute(*TWO, *flags, "--eval")
        self.assertEqual(
            (self.record()["test_accuracy"], self.record()["test_images"]), (accuracy, 23)
        )

    def test_one_rank_prints_and_writes_the_whole_jobs_record(self):
        result = self.execute(*TWO, *SHORT, "--json=run.json", "--layers", "--xla")
        text, run = result.stdout, self.record()
        self.assertEqual(result.stderr.count("--xla"), 1)
        self.assertEqual(text.count("Model:"), 1)
        self.assertIn("4 global\n             2 per device", text)
        self.assertIn("['horovod/cpu:0', 'horovod/cpu:1']", text)
        self.assertEqual(text.splitlines()[-2], f"total images/sec: {run['images_per_sec']:.2f}")
        rates = [replica["images_per_sec"] for replica in run["replicas"]]
        self.assertEqual(run["slowest_rank"], rates.index(min(rates)))
        self.assertIn(f"Slowest:     rank {run['slowest_rank']} (cpu on ", text)
        exposed = max(4 / run["images_per_sec"] - 2 / min(rates), 0)
        self.assertAlmostEqual(run["exposed_communication_seconds"], exposed)
        self.assertTrue(run["replicas_equal"] and run["layers"])
        (self.folder / "run.log").write_text(text)
        (row,) = self.json("compare", "run.log", "run.json")["configurations"]
        self.assertEqual((row["batch_size"], row["base"]["setup"][:4]), (4, "2 x "))

    def test_all_ranks_repeat_a_run_while_the_baseline_is_undecided(self):
        self.execute(*TWO, *SHORT, "--json=run.json")
        # Runs that are so far apart leave any verdict open.
        (self.folder / "base").mkdir()
        for name, speed in ("a", 1e-9), ("b", 1e12):
            run = self.record() | {"images_per_sec": speed, "step_seconds": []}
            (self.folder / "base" / f"{name}.json").write_text(json.dumps(run))
        text = self.execute(*TWO, *SHORT, "--baseline=base", "--max_runs=2").stdout
        self.assertRegex(text, r"run 2 of at most 2: [\d.]+ images a second")

    def test_ranks_with_different_work_are_refused(self):
        script = 'exec "$@" --tf_random_seed=$((OMPI_COMM_WORLD_RANK ? 5 : 1234))'
        ranks = [*mpirun(2), "sh", "-c", script, "sh"]
        errors = self.execute(*ranks, *CPU, HOROVOD, *SHORT, status=2).stderr
        self.assertIn("tf_random_seed is 1234 on rank 0 and 5 on rank 1", errors)

    def test_an_interrupt_of_one_rank_stops_all_after_the_same_step(self):
        process = self.start_training(*TWO)
        os.kill(children_of(process)[-1], signal.SIGTERM)
        process.communicate(timeout=60)
        self.assertEqual(process.returncode, 128 + signal.SIGTERM)
        self.assertEqual(
            (self.record()["complete"], self.record()["replicas_equal"]), (False, True)
        )

    def test_ranks_for_which_gpus_are_named_never_take_the_cpu(self):
        job = [*mpirun(2), PROGRAM, HOROVOD, *SHORT, "--gpu_indices=9998,9999"]
        self.assertNotIn("images/sec", self.execute(*job, status=3).stdout)

    def test_a_sweep_is_no_rank(self):
        errors = self.execute(*mpirun(2), PROGRAM, "sweep", HOROVOD, "--out=x", status=2).stderr
        self.assertIn("sweep starts its own runs", errors)
        self.assertFalse((self.folder / "x").exists())

    def test_a_dead_rank_ends_the_job(self):
        self.assert_ends_without(self.start_training(*TWO))

    def test_a_launcher_that_mpi_does_not_know_is_named(self):
        errors = self.cnnbench(*SHORT, HOROVOD, status=3, SLURM_STEP_NUM_TASKS="4").stderr
        self.assertIn("started 4 processes, and MPI joined 1", errors)


class WithoutMpi(RanksTest):
    def setUp(self):
        super().setUp()
        self.program = shutil.copy(PROGRAM, self.folder)

    def test_only_several_launched_processes_need_it(self):
        flags = [*SHORT, "--device=cpu"]
        self.cnnbench(*flags, HOROVOD, OMPI_COMM_WORLD_SIZE="1")
        self.assertIn("runs by itself", self.cnnbench(*flags, OMPI_COMM_WORLD_SIZE="4").stdout)
        errors = self.cnnbench(*flags, HOROVOD, status=3, OMPI_COMM_WORLD_SIZE="4").stderr
        self.assertIn("needs MPI", errors)

    def test_independent_replicas_add_up(self):
        flags = [*SHORT, "--device=cpu", "--num_gpus=3"]
        self.assert_refused(flags, "mpirun -np 3")
        run = self.json(*flags, "--variable_update=independent")
        rates = [replica["images_per_sec"] for replica in run["replicas"]]
        self.assertEqual((len(rates), run["config"]["batch_size"]), (3, 6))
        self.assertAlmostEqual(run["images_per_sec"], sum(rates))
        self.assertFalse({"replicas_equal", "exposed_communication_seconds"} & set(run))

    def test_the_proof_fails_replicas_that_exchange_nothing(self):
        apart = [*CPU, "--num_gpus=2", "--variable_update=independent"]
        self.assertIn("FAIL", self.assert_trains_as_one(CPU, apart, status=1))
