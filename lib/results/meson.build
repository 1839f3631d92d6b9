library_sources += files(
  'decoder.c',
  'filter.c',
  'record.c',
  'record_index.c',
  'results.c',
  'scanner.c',
  'stored_family.c',
  'stored_record.c',
  'stored_set.c',
)
