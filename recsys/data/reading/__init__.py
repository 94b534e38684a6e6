"""Reading files into tables of ids, numbers and times."""
