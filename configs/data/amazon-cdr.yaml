# Amazon Cloth in CDRIB's split (Cao et al. 2022), less twin items. Held-out users are new here.
folder: amazon-cdr
convert: amazon_cdr
interactions: cloth/train.csv
validation: cloth/valid.csv
test: cloth/test.csv
test_sees_validation: false
