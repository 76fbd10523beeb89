d_model:
  value: 16
d_feature:
  value: 12
batch_size:
  value: 64
