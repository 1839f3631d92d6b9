library_sources += files(
  'export.c',
  'export_header.c',
  'export_log.c',
  'foreign_reader.c',
  'foreign_writer.c',
  'import.c',
  'import_wisdom.c',
  'importer.c',
  'kernel_tuner_cache.c',
  'ktt_results.c',
  'load_recording.c',
  't4_results.c',
)
