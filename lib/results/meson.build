library_sources += files(
  'filter.c',
  'record.c',
  'record_index.c',
  'results.c',
  'results_file.c',
  'saving.c',
  'shipped.c',
  'stored_family.c',
  'stored_problem.c',
  'stored_record.c',
  'stored_set.c',
)
