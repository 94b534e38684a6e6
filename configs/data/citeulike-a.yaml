# CiteULike (Wang, Chen and Li 2013): saved articles and their tags. Use it with the `items` split.
folder: citeulike-a
convert: citeulike
interactions: events.csv
items: items.csv
item_features: {tags: tags}
