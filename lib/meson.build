library_sources = []
subdir('base')
subdir('model')
subdir('expression')
subdir('families')
subdir('results')
subdir('logs')
subdir('interchange')
subdir('cuda')
subdir('signals')
subdir('search')
subdir('runtime')
subdir('calls')
subdir('study')

math = cc.find_library('m', required: false)
jansson = dependency('jansson', version: '>=2.11')
library_dependencies = [dependency('threads'), dependency('dl'), dependency('zlib'), jansson, math]
private_include = include_directories('.', '../kernels')
version_script = files('kernelselect.map')
library_link_args = [
  '-Wl,--version-script=' + meson.current_source_dir() / 'kernelselect.map',
  '-Wl,-z,nodelete', # the thread of an abandoned compile may outlive dlclose()
]

kernelselect = both_libraries(
  'kernelselect',
  library_sources,
  embedded_source,
  c_args: [
    # GCC's own way to clear and copy a struct takes a fifth of our share of a launch.
    cc.get_supported_arguments('-mstringop-strategy=libcall', '-fno-plt'),
    '-DKSI_VERSION="@0@"'.format(meson.project_version()),
    # A wheel goes to other machines, and pip's headers lie in a temporary directory.
    '-DKSI_TOOLKIT_DIR="@0@"'.format(get_option('wheel') ? '' : toolkit),
  ],
  include_directories: [public_include, private_include, cupti_shim],
  dependencies: [library_dependencies, cuda_headers],
  gnu_symbol_visibility: 'hidden',
  link_args: library_link_args,
  link_depends: version_script,
  version: meson.project_version(),
  install: true,
)

kernelselect_dep = declare_dependency(
  link_with: kernelselect.get_shared_lib(),
  include_directories: public_include,
)
meson.override_dependency('kernelselect', kernelselect_dep)

# For tests, which reach past the public API.
internal_dep = declare_dependency(
  link_with: kernelselect.get_static_lib(),
  include_directories: [public_include, private_include],
  dependencies: library_dependencies,
)

import('pkgconfig').generate(
  kernelselect,
  description: 'Chooses, caches and launches tuned GPU kernels',
)

libdir = get_option('prefix') / get_option('libdir')
cmake_values = {
  'VERSION': meson.project_version(),
  'MAJOR': meson.project_version().split('.')[0],
  'LIBDIR_TO_INCLUDEDIR': run_command(
    relative_path, get_option('prefix') / get_option('includedir'), '--relative-to', libdir,
    check: true,
  ).stdout().strip(),
}
foreach name : ['kernelselect-config.cmake', 'kernelselect-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: cmake_values,
    format: 'cmake@',
    install_dir: get_option('libdir') / 'cmake' / 'kernelselect',
    install_tag: 'devel',
  )
endforeach
