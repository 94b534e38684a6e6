# The default model, on the split of gowalla-tuned.yaml.
data.name: gowalla
split.name: given
split.validation: 0.01
