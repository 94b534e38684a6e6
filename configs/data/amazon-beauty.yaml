# Amazon Beauty 2014, 5-core (McAuley et al. 2015), with the attributes of S3-Rec (Zhou et al. 2020).
folder: amazon-beauty
interactions: interactions.csv
items: {path: Beauty_item2attributes.json, columns: [item_id, attributes]}
time_column: timestamp
item_features: {attributes: tags}
