library_sources += files(
  'log_lines.c',
  'recording.c',
  'trial_log.c',
  'trial_log_reader.c',
  'workload.c',
)
