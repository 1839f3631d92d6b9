unit_tests = [
  'architectures',
  'base',
  'choose',
  'compiler',
  'custom',
  'custom_space',
  'expression',
  'gemm',
  'gpu_source',
  'layernorm',
  'model',
  'out_of_memory',
  'overlap',
  'recording',
  'results',
  'selector',
  'suggestions',
  'tune',
  'worker',
  'workload',
]

extra_link_args = {'out_of_memory': watched_allocators + '-Wl,--wrap=json_loadb'}

foreach name : unit_tests
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    include_directories: test_include,
    dependencies: [internal_dep, cmocka],
    link_args: extra_link_args.get(name, []),
  )
  test(name, program, suite: 'unit', env: test_env, depends: kselect, timeout: 600)
endforeach

executable('evaluate', 'evaluate.c', dependencies: internal_dep)
