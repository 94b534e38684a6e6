"""implicit's alternating least squares."""

import numpy as np
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from track import Track

track = Track()
shape = track.user_count, track.item_count
events = csr_matrix((np.ones(len(track.users)), (track.users, track.items)), shape, np.float32)
model = AlternatingLeastSquares(
    **track.settings["model"], iterations=1, num_threads=1, random_state=track.seed
)


def scores_of(users):
    return model.user_factors[users] @ model.item_factors.T


track.start()
while True:
    model.fit(events, show_progress=False)
    if not track.check(lambda: track.top_unseen(scores_of)):
        break
track.finish()
