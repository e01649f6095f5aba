from manual import ManualTest


class Readme(ManualTest):
    def test_its_commands_run_as_written(self):
        self.run_readme(lambda line, listed: [])
