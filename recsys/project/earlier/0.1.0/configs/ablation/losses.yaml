question: How do the other losses compare with the softmax?
base: {loss.name: softmax}
variants:
  triplet_hinge: {loss.name: triplet_hinge}
  triplet_logistic: {loss.name: triplet_logistic}
  pointwise: {loss.name: pointwise}
