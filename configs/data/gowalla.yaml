# Gowalla check-ins (Cho, Myers and Leskovec 2011) in LightGCN's split. The files have no order.
folder: gowalla
interactions: {path: train.txt, format: sequences}
test: {path: test.txt, format: sequences}
