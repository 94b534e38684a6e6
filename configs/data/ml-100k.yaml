# MovieLens 100K (GroupLens; Harper and Konstan 2015). For research use.
folder: ml-100k
download:
  url: https://files.grouplens.org/datasets/movielens/ml-100k.zip
  sha256: 50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229
  folder: ml-100k
interactions: {path: u.data, columns: [user_id, item_id, rating, timestamp]}
items:
  path: u.item
  delimiter: "|"
  columns: [item_id, title, released, video_released, url, unknown, action, adventure, animation,
    children, comedy, crime, documentary, drama, fantasy, noir, horror, musical, mystery, romance,
    scifi, thriller, war, western]
users: {path: u.user, columns: [user_id, age, gender, occupation, zip]}
time_column: timestamp
title_column: title
item_features:
  released: date
  genres:
    kind: tags
    flags: [action, adventure, animation, children, comedy, crime, documentary, drama, fantasy,
      noir, horror, musical, mystery, romance, scifi, thriller, war, western]
user_features: {age: number, gender: category, occupation: category}
