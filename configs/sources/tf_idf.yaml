# Items with features like those of the history.
_target_: recsys.sources.content.Content
