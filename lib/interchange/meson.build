library_sources += files(
  'export.c',
  'export_foreign.c',
  'export_header.c',
  'export_log.c',
  'import.c',
  'import_wisdom.c',
  'recording_foreign.c',
)
