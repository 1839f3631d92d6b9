library_sources += files(
  'binary.c',
  'capture.c',
  'compiler.c',
  'constants.c',
  'counter_sets.c',
  'counters.c',
  'cublaslt.c',
  'disk_cache.c',
  'drain.c',
  'driver.c',
  'gpu.c',
  'graph.c',
  'kernel.c',
  'libraries.c',
  'meter.c',
  'nvrtc.c',
  'nvrtc_library.c',
  'stream.c',
  'tensor_maps.c',
)

cupti_shim = include_directories('cupti_shim')
