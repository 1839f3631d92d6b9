library_sources += files(
  'gemm.c',
  'layernorm.c',
  'layernorm_backward.c',
)
