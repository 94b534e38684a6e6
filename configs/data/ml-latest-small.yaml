# MovieLens latest-small, 2018 edition (GroupLens; Harper and Konstan 2015). For research use.
folder: ml-latest-small
download:
  url: https://files.grouplens.org/datasets/movielens/ml-latest-small.zip
  sha256: 696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436
  folder: ml-latest-small
interactions: ratings.csv
items: movies.csv
user_column: userId
item_column: movieId
time_column: timestamp
title_column: title
item_features: {genres: tags, title: text}
