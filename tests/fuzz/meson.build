# The seeds, past findings among them, run as tests. `.ci/run clang` fuzzes from them.
fuzz_targets = [
  'config',
  'description',
  'experiment',
  'expression',
  'import',
  'problem',
  'results',
  'resume',
  'source',
  'workload',
]

foreach name : fuzz_targets
  test(
    'seeds_of_' + name,
    executable('seeds_of_' + name, name + '.c', 'run_seeds.c', dependencies: internal_dep),
    args: meson.current_source_dir() / 'seeds' / name,
    suite: 'fuzz',
  )
  if cc.get_id() == 'clang'
    executable(
      'fuzz_' + name,
      name + '.c',
      dependencies: internal_dep,
      link_args: '-fsanitize=fuzzer',
      build_by_default: false,
    )
  endif
endforeach
