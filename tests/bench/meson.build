

if cublaslt.found()
  executable(
    'bench_gemm',
    ['gemm.c', 'gemm_choices.c', 'gemm_data.c', 'gemm_peer.c', 'gemm_race.c', 'gemm_table.c'],
    c_args: '-DGEMM_DATA_SOURCE="@0@"'.format(meson.current_source_dir() / 'gemm_data.cu'),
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
executable('bench_measuring', 'measuring.c', dependencies: internal_dep)

executable('bench_search', 'search.c', dependencies: internal_dep)
executable('bench_selector_cost', 'selector_cost.c', dependencies: internal_dep)
executable('bench_choosing', 'choosing.c', dependencies: internal_dep)
executable('bench_space', 'space.c', dependencies: internal_dep)
