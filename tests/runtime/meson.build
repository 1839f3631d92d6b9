# A program that links this finds it in place of the real driver.
standin_driver = shared_library(
  'cuda',
  'standin.c',
  dependencies: cuda_headers,
  soversion: '1',
)

standin_cublaslt = shared_library(
  'cublasLt',
  'standin_cublaslt.c',
  include_directories: [public_include, private_include],
  soversion: cc.get_define('CUDA_VERSION', prefix: '#include <cuda.h>', dependencies: cuda_headers).substring(0, 2),
)

runtime_host = static_library(
  'runtime_host',
  'host.c',
  include_directories: test_include,
  dependencies: [internal_dep, cuda_headers, cmocka],
)
runtime_host_dep = declare_dependency(
  link_with: runtime_host,
  include_directories: test_include,
  dependencies: [internal_dep, cuda_headers, cmocka],
)

watched_calls = watched_allocators + '-Wl,--wrap=pthread_mutex_lock'
foreach name : ['cublaslt', 'faults', 'image', 'process', 'repeats', 'stories']
  link_args = name == 'faults' ? watched_calls : []
  program = executable(
    'test_runtime_' + name,
    'test_' + name + '.c',
    dependencies: runtime_host_dep,
    link_with: [standin_driver, standin_cublaslt],
    link_args: link_args,
    c_args: '-DON_STAND_IN',
  )
  test('runtime_' + name, program, suite: ['unit', 'threads'], env: test_env, timeout: 600)
endforeach

foreach name : ['image', 'process', 'stories']
  program = executable(
    'test_runtime_' + name + '_on_gpu',
    'test_' + name + '.c',
    dependencies: runtime_host_dep,
  )
  test('runtime_' + name + '_on_gpu', program, suite: 'gpu', env: test_env, timeout: 600)
endforeach
