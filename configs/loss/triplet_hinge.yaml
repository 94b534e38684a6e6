# max(0, negative + margin - positive), averaged over the negatives.
_target_: recsys.objectives.losses.TripletHinge
