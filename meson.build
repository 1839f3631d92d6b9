project(
  'libkernelselect',
  'c',
  version: '1.1.0',
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'cpp_std=c++11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
fs = import('fs')
python = find_program('python3')
relative_path = [find_program('realpath'), '--canonicalize-missing', '--no-symlinks']

add_project_arguments(
  '-D_GNU_SOURCE',
  cc.get_supported_arguments(
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wundef',
    '-Wvla',
  ),
  language: 'c',
)

public_include = include_directories('include')

search = run_command(python, files('lib/cuda/find_toolkit.py'), get_option('toolkit'), check: false)
if search.returncode() != 0
  error(search.stderr())
endif
toolkit = search.stdout().split('\n')[0]
toolkit_library_dirs = search.stdout().split('\n')[2].split(':')
summary('CUDA toolkit', toolkit)

# Flags, since Meson refuses include_directories() of an absolute path inside the project (.venv).
toolkit_flags = []
foreach directory : search.stdout().split('\n')[1].split(':')
  toolkit_flags += directory == '/usr/include' ? [] : ['-isystem' + directory]
endforeach
cuda_headers = declare_dependency(compile_args: toolkit_flags)

# For benchmarks and examples alone, which are built only where these are found().
cudart = cc.find_library('cudart', dirs: toolkit_library_dirs, required: false)
if not cudart.found() # the wheels have no libcudart.so
  cudart = cc.find_library('cudart_static', dirs: toolkit_library_dirs, required: false)
endif
if cudart.found()
  cudart = declare_dependency(
    dependencies: [cudart, cuda_headers, dependency('threads'), dependency('dl')],
  )
endif
cublaslt = cc.find_library('cublasLt', dirs: toolkit_library_dirs, required: false)
# The header may be the system's, of a CUDA too new for this toolkit.
if cublaslt.found() and cc.check_header('cublasLt.h', dependencies: cuda_headers)
  cublaslt = declare_dependency(dependencies: [cublaslt, cudart])
else
  cublaslt = dependency('', required: false)
endif

subdir('include')
subdir('kernels')
subdir('lib')
subdir('bindings/cli')
if get_option('wheel')
  subdir('bindings/python')
endif
if get_option('examples').disable_auto_if(meson.is_subproject()).allowed()
  subdir('examples')
endif
if get_option('tests').disable_auto_if(meson.is_subproject()).allowed()
  subdir('kernels/fitting')
  subdir('tests')
endif
