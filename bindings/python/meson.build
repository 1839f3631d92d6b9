# The contents of the wheel: the package, and in it the library, the command and jansson.
interpreter = import('python').find_installation(pure: false)
in_package = {
  'install': true,
  'install_dir': interpreter.get_install_dir() / 'kernelselect',
  'install_tag': 'python-runtime',
}
look_beside = '-Wl,-rpath,$ORIGIN'

install_subdir(
  'kernelselect',
  install_dir: interpreter.get_install_dir(),
  exclude_directories: '__pycache__',
  install_tag: 'python-runtime',
)

# A copy, since distributions build libjansson.a, if at all, so that no shared library can use it.
fs.copyfile(jansson.get_variable('libdir') / 'libjansson.so.4', kwargs: in_package)

bundled_library = shared_library(
  'kernelselect',
  link_whole: kernelselect.get_static_lib(),
  dependencies: library_dependencies,
  link_args: [library_link_args, look_beside],
  soversion: '1',
  kwargs: in_package,
)

executable(
  'kselect',
  objects: kselect.extract_all_objects(recursive: false),
  link_with: bundled_library,
  dependencies: [jansson, math, dependency('zlib')],
  link_args: look_beside,
  kwargs: in_package,
)
