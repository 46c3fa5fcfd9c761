"""What the two runners share: the keys of a config's stages, and the check that they still hold."""

from knnlab.config.identity import StageInputs, data_hash, stage_inputs, stage_keys
from knnlab.config.schema import Config
from knnlab.errors import UserError
from knnlab.features.dataset import Table
from knnlab.project import Project
from knnlab.runner.dvc_cache import check_tracked_data
from knnlab.stages.pipeline import Pipeline


class Runner(Pipeline):
    """A pipeline whose values are stored under keys, each a hash of all that the value rests on."""

    def __init__(self, project: Project, config: Config, inputs: StageInputs, sha256: str) -> None:
        super().__init__(project, config)
        project.make_importable()
        self.inputs, self.sha256, self.keys = inputs, sha256, stage_keys(inputs, sha256)

    def run_prepare(self) -> Table:
        check_tracked_data(self.project, self.path)
        table = super().run_prepare()
        if data_hash(self.project, self.config) != self.sha256:
            raise UserError(f"{self.config.data.path} changed after this run began. Run it again.")
        return table

    def check_unchanged(self) -> None:
        """Call this before storing a value: an edit during the run would give it a false key."""
        if stage_inputs(self.project, self.config) != self.inputs:
            raise UserError("The test file or the code changed after this run began. Run it again.")
