library_sources += files(
  'expression.c',
  'functions.c',
  'operators.c',
  'parser.c',
)
