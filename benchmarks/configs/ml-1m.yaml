data.name: ml-1m
split.name: leave_one_out
data.item_features: {}
data.user_features: {}
