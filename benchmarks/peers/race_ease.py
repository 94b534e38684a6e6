"""EASE (Steck 2019), in closed form."""

import numpy as np
from scipy.linalg import inv
from scipy.sparse import csr_matrix
from track import Track

track = Track()
shape = track.user_count, track.item_count
events = csr_matrix((np.ones(len(track.users)), (track.users, track.items)), shape, np.float32)
track.start()
gram = (events.T @ events).toarray()
gram[np.diag_indices_from(gram)] += track.settings["model"]["penalty"]
weights = inv(gram, overwrite_a=True, check_finite=False)
weights /= -weights.diagonal().copy()
np.fill_diagonal(weights, 0)
weights = np.ascontiguousarray(weights)
track.check(lambda: track.top_unseen(lambda users: events[users] @ weights))
track.finish()
