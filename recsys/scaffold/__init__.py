"""`recsys init`: proposing params from files, and making a project."""
