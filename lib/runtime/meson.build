library_sources += files(
  'background.c',
  'choice.c',
  'choose.c',
  'cold_launch.c',
  'context.c',
  'context_search.c',
  'loader.c',
  'misses.c',
  'plan.c',
  'routes.c',
  'routing.c',
  'tuning.c',
)
