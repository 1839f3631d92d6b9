library_sources += files(
  'config.c',
  'device.c',
  'family.c',
  'overlap.c',
  'problem.c',
  'recorded_family.c',
  'space.c',
  'trial.c',
  'value.c',
  'value_lists.c',
)
