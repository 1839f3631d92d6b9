foreach release : ['1.0', '1.1']
  executable('program-' + release, release / 'program.c', dependencies: kernelselect_dep)
endforeach
