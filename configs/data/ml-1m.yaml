# MovieLens 1M (GroupLens; Harper and Konstan 2015). For research use.
folder: ml-1m
download:
  url: https://files.grouplens.org/datasets/movielens/ml-1m.zip
  sha256: a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20
  folder: ml-1m
interactions: {path: ratings.dat, delimiter: "::", columns: [user_id, item_id, rating, timestamp]}
items: {path: movies.dat, delimiter: "::", columns: [item_id, title, genres]}
users: {path: users.dat, delimiter: "::", columns: [user_id, gender, age, occupation, zip]}
time_column: timestamp
title_column: title
item_features: {genres: tags, title: text}
user_features: {gender: category, age: category, occupation: category}
