gpu_tests = [
  'gemm',
  'gemm_streams',
  'grouped_gemm',
  'kernel_family',
  'layernorm',
  'layernorm_backward',
  'layernorm_fp8',
]

gpu_support = static_library(
  'gpu_support',
  'array.c',
  'device.c',
  'gemm_cases.c',
  'gemm_expected.c',
  'gemm_subject.c',
  'layernorm_subject.c',
  'norm_arrays.c',
  'plans.c',
  include_directories: test_include,
  dependencies: [internal_dep, cmocka],
)

foreach name : gpu_tests
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    include_directories: test_include,
    link_with: gpu_support,
    dependencies: [internal_dep, cmocka],
  )
  test('gpu_' + name, program, suite: 'gpu', env: test_env, timeout: 3600, is_parallel: false)
endforeach

if cudart.found()
  custom_test = executable(
    'test_gpu_custom',
    'test_custom.c',
    include_directories: test_include,
    dependencies: [internal_dep, cmocka, cudart],
  )
  test('custom', custom_test, suite: 'gpu', env: test_env, is_parallel: false, timeout: 600)

  collector_test = executable(
    'test_collector',
    'test_collector.c',
    include_directories: test_include,
    dependencies: [internal_dep, cmocka, cudart],
  )
  test('collector', collector_test, suite: 'gpu', env: test_env, is_parallel: false, timeout: 600)
endif
