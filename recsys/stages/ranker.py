"""Train the early-fusion ranker, if hard negatives are to be mined with it."""

from recsys.common import paths
from recsys.common.storage import read_json
from recsys.config import Config
from recsys.data.dataset import Dataset
from recsys.funnel.files import write_notes
from recsys.project.stage_runs import tracked


def run(config: Config) -> None:
    root = config.project
    write_notes(root / paths.RANKER / paths.RANKER_NOTES, trained=False)
    if stamp := read_json(root / paths.MINING):
        from recsys.funnel.negatives import Job

        report = Job.parse(stamp).write_ranker(Dataset.load(root / paths.DATA), root / paths.RANKER)
        if report is not None:
            with tracked(config, "ranker") as tracker:
                tracker.log({"ranker": report})
