# log(1 + exp(sigma * (negative - positive))), averaged over the negatives.
_target_: recsys.objectives.losses.TripletLogistic
