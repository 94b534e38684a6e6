"""One thin function for each DVC stage: read files, call the library, write files."""

STAGES = (
    "check",
    "prepare",
    "ranker",
    "mine",
    "train",
    "export",
    "index",
    "evaluate",
    "report",
    "publish",
)
