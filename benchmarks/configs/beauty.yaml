data.name: amazon-beauty
split.name: leave_one_out
