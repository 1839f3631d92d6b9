library_sources += files(
  'array.c',
  'embedded.c',
  'file.c',
  'json.c',
  'lock.c',
  'log.c',
  'members.c',
  'numbers.c',
  'sized.c',
  'status.c',
  'table.c',
  'text.c',
)
