"""Find each training event's hard negatives, if they are on."""

from recsys.common import paths
from recsys.common.storage import read_json
from recsys.config import Config
from recsys.data.dataset import Dataset
from recsys.funnel.files import MINED, write_notes
from recsys.project.stage_runs import tracked


def run(config: Config) -> None:
    root = config.project
    write_notes(root / paths.MINED / MINED, source=None)
    if stamp := read_json(root / paths.MINING):
        from recsys.funnel.negatives import Job

        job, dataset = Job.parse(stamp), Dataset.load(root / paths.DATA)
        counts = job.write_negatives(dataset, root / paths.RANKER, root / paths.MINED)
        with tracked(config, "mine") as tracker:
            tracker.log({"mining": counts})
