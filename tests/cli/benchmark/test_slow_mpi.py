import signal

from ranks import RanksTest, needs_mpi
from test_mpi import TWO


@needs_mpi
class UnderMpirun(RanksTest):
    def test_a_frozen_rank_ends_the_job_though_the_launcher_sees_nothing(self):
        errors = self.assert_ends_without(self.start_training(*TWO), signal.SIGSTOP)
        self.assertIn("no sign of life", errors)
