# Amazon Sport in CDRIB's split (Cao et al. 2022), less twin items. Held-out users are new here.
folder: amazon-cdr
convert: amazon_cdr
interactions: sport/train.csv
validation: sport/valid.csv
test: sport/test.csv
test_sees_validation: false
