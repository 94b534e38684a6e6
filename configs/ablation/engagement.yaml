question: Does predicted engagement help new items?
base: {data.name: kuairand-pure, split.name: items, split.validation: 0.2, split.events: 0.1}
slices: [cold, among_cold]
variants:
  observed: {model.engagement: observed}
  predicted: {model.engagement: predicted}
  content_prior: {model.content_prior: true}
  item_contrast: {train.item_contrast.weight: 0.2}
