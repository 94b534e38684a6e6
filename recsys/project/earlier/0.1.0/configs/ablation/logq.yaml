question: What is the logQ correction worth?
base: {loss.name: softmax, loss.log_q: true}
variants:
  no_logq: {loss.log_q: false}
  in_batch: {negatives.uniform: 0, negatives.popularity: 0, negatives.in_batch: 1}
  in_batch_no_logq:
    {negatives.uniform: 0, negatives.popularity: 0, negatives.in_batch: 1, loss.log_q: false}
