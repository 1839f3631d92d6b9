library_sources += files(
  'compare.c',
  'experiment.c',
  'experiment_file.c',
  'experiment_problems.c',
  'folder.c',
  'predictors.c',
  'revisions.c',
  'round.c',
  'run.c',
  'scores.c',
  'statistics.c',
  'summary.c',
)
