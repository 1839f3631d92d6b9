command_sources = files(
  'check.c',
  'command.c',
  'compare.c',
  'format_options.c',
  'inputs.c',
  'main.c',
  'output.c',
  'output_file.c',
  'progress.c',
  'race.c',
  'replay.c',
  'results.c',
  'run.c',
  'search_options.c',
  'select.c',
  'shards.c',
  'space.c',
  'status_line.c',
  'study.c',
  'summarize.c',
  'tune.c',
  'tune_output.c',
  'worker.c',
)

bindir_to_libdir = run_command(
  relative_path, libdir, '--relative-to', get_option('prefix') / get_option('bindir'),
  check: true,
).stdout().strip()

kselect = executable(
  'kselect',
  command_sources,
  dependencies: [kernelselect_dep, jansson, math, dependency('zlib')],
  install: true,
  install_rpath: '$ORIGIN' / bindir_to_libdir,
)
