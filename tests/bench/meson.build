

if cublaslt.found()
  # The program carries its own kernels, so that it can be copied to a machine with a GPU.
  gemm_data = configuration_data()
  gemm_data.set_quoted('GEMM_DATA_SOURCE', fs.read('gemm_data.cu').replace('\n', '\\n'))
  configure_file(output: 'gemm_data_source.h', configuration: gemm_data)
  executable(
    'bench_gemm',
    ['gemm.c', 'gemm_choices.c', 'gemm_data.c', 'gemm_peer.c', 'gemm_race.c', 'gemm_table.c'],
    dependencies: [internal_dep, cublaslt],
  )
endif

executable(
  'bench_runtime_results',
  ['runtime_results.c', 'runtime_data.c'],
  dependencies: internal_dep,
)
if cublaslt.found()
  executable(
    'bench_runtime_launch',
    ['runtime_launch.c', 'runtime_data.c'],
    dependencies: [internal_dep, cublaslt],
  )
endif
executable('bench_warm_launch', 'warm_launch.c', dependencies: internal_dep)
executable('bench_measuring', 'measuring.c', dependencies: internal_dep)

executable('bench_search', 'search.c', dependencies: internal_dep)
executable('bench_selector_cost', 'selector_cost.c', dependencies: internal_dep)
executable('bench_choosing', 'choosing.c', dependencies: internal_dep)
executable('bench_space', 'space.c', dependencies: internal_dep)
