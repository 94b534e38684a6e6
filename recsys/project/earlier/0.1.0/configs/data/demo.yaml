# A simulated marketplace. Its figures show that the pipeline works, and nothing more.
simulate: 0
interactions: events.csv
items: items.csv
users: users.csv
time_column: timestamp
positives: clicked == 1
title_column: title
available_column: listed
item_features:
  title: text
  category: category
  brand: category
  styles: tags
  price: number
  listed: date
  picture: vector
user_features:
  region: category
  age: number
  interests: tags
  joined: date
  bio: text
  survey: vector
context_features:
  scenario: category
