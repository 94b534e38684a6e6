# KuaiRand-Pure (Gao et al. 2022), CC BY-SA 4.0: clicks in the logs of the standard policy.
folder: kuairand-pure
download:
  url: https://zenodo.org/records/10439422/files/KuaiRand-Pure.tar.gz
  sha256: c814bf6f3624c0cfae83c57de3df26b2ed206e5c57bab4c4dcbfabbabe20cbf0
  folder: KuaiRand-Pure/data
interactions: log_standard_*_pure.csv
items: video_features_basic_pure.csv
users: user_features_pure.csv
item_column: video_id
time_column: time_ms
positives: is_click == 1
available_column: upload_dt
item_features:
  author_id: category
  upload_type: category
  video_duration: number
  music_type: category
  tag: tags
user_features:
  user_active_degree: category
  follow_user_num: number
  fans_user_num: number
  register_days: number
  onehot_feat0: category
  onehot_feat1: category
  onehot_feat2: category
  onehot_feat4: category
context_features: {tab: category}
