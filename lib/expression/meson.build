library_sources += files(
  'evaluation.c',
  'expression.c',
  'functions.c',
  'operators.c',
  'parser.c',
)
