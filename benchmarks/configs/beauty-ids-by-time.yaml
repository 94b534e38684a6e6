before: 0.9
data.name: amazon-beauty
split.name: leave_one_out
data.item_features: {}
