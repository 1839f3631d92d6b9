library_sources += files(
  'decoder.c',
  'entries.c',
  'entry.c',
  'filter.c',
  'records.c',
  'results.c',
  'scanner.c',
)
