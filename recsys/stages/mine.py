"""Find each training event's hard negatives, if they are on."""

import logging

from recsys import layout
from recsys.config import Config
from recsys.data.dataset import Dataset
from recsys.funnel import files
from recsys.stages import tracked
from recsys.storage import read_json

logger = logging.getLogger(__name__)


def run(config: Config) -> None:
    root = config.project
    if (stamp := read_json(root / layout.MINING)) is None:
        files.write_notes(root / layout.MINED / files.MINED, source=None)
        return
    from safetensors.torch import load_file

    from recsys.funnel.negatives import Job
    from recsys.models.ranker import Ranker

    dataset, job, ranker = Dataset.load(root / layout.DATA), Job.parse(stamp), None
    if files.read_notes(root / layout.RANKER / files.RANKER)["trained"]:
        ranker = Ranker(dataset)
        ranker.load_state_dict(load_file(root / layout.RANKER / files.RANKER_WEIGHTS))
    hard = job.negatives(dataset, ranker)
    counts = files.save_negatives(hard, root / layout.MINED, job.source(dataset))
    summary = "From the {source}, {hard:,} events have hard negatives, and {very_hard:,} very hard."
    logger.info(summary.format(**counts))
    with tracked(config, "mine") as tracker:
        tracker.log({"mining": counts})
