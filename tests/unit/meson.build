unit_tests = [
  'architectures',
  'base',
  'choose',
  'compiler',
  'correction',
  'custom',
  'custom_space',
  'expression',
  'gemm',
  'gemm_arguments',
  'gpu_source',
  'kernels',
  'layernorm',
  'layernorm_backward',
  'model',
  'out_of_memory',
  'overlap',
  'recording',
  'results',
  'selector',
  'shipped',
  'signals',
  'suggestions',
  'trial_log',
  'tune',
  'worker',
  'workload',
]

old_nvrtc = shared_library('nvrtc', 'old_nvrtc.c', soversion: '13')
extra_c_args = {'compiler': '-DOLD_NVRTC="@0@"'.format(old_nvrtc.full_path())}
extra_link_args = {'out_of_memory': watched_allocators + '-Wl,--wrap=json_loadb'}

foreach name : unit_tests
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    include_directories: test_include,
    dependencies: [internal_dep, cmocka],
    c_args: extra_c_args.get(name, []),
    link_args: extra_link_args.get(name, []),
  )
  test(name, program, suite: 'unit', env: test_env, depends: [kselect, old_nvrtc], timeout: 600)
endforeach

executable('evaluate', 'evaluate.c', dependencies: internal_dep)

if cc.check_header('cublasLt.h', dependencies: cuda_headers)
  static_library('cublaslt_abi', 'cublaslt_abi.c', dependencies: [internal_dep, cuda_headers])
endif
