# Not installed. record.sh, refit.sh and ../results/record.sh run these.
executable('plan', 'plan.c', dependencies: internal_dep)
executable('measure', ['measure.c', 'plan_file.c'], dependencies: internal_dep)
executable('store', ['plan_file.c', 'store.c'], dependencies: internal_dep)
executable(
  'refit',
  ['constants.c', 'data.c', 'least_squares.c', 'loss.c', 'refit.c', 'training.c'],
  dependencies: internal_dep,
)
