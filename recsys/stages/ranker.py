"""Train the early-fusion ranker, if hard negatives are to be mined with it."""

import logging

from recsys import layout
from recsys.config import Config
from recsys.data.dataset import Dataset
from recsys.funnel.files import RANKER, RANKER_WEIGHTS, write_notes
from recsys.stages import tracked
from recsys.storage import read_json

logger = logging.getLogger(__name__)


def run(config: Config) -> None:
    folder, stamp = config.project / layout.RANKER, read_json(config.project / layout.MINING)
    write_notes(folder / RANKER, trained=False)
    if stamp is None:
        return
    from safetensors.torch import save_file

    from recsys.funnel.negatives import Job

    ranker, report = Job.parse(stamp).ranker(Dataset.load(config.project / layout.DATA))
    if ranker:
        save_file(ranker.state_dict(), folder / RANKER_WEIGHTS)
        write_notes(folder / RANKER, trained=True, **report)
        logger.info("Trained the ranker. %s", " ".join(f"{k}: {v:.3f}" for k, v in report.items()))
        with tracked(config, "ranker") as tracker:
            tracker.log({"ranker": report})
