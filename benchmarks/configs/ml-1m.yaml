data.name: ml-1m
split.name: leave_one_out
