library_sources += files(
  'recording.c',
  'trial_log.c',
  'trial_log_reader.c',
  'workload.c',
)
