library_sources += files(
  'gemm.c',
  'layernorm.c',
)
