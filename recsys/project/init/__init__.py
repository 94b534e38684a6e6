"""How `recsys init` judges the columns of a user's files."""
