if cudart.found()
  sources = ['choose_offline.c', 'gemm.c', 'layernorm_backward.c', 'reuse_results.c', 'server.c']
  sources += ['gemm_fp8.c', 'gemm_gated.c', 'grouped_gemm.c']
  if add_languages('cpp', native: false, required: false)
    sources += 'layernorm.cpp'
  endif
  foreach source : sources
    executable(fs.stem(source), source, dependencies: [kernelselect_dep, cudart, math])
  endforeach
endif

executable('transpose', 'transpose.c', dependencies: kernelselect_dep)
if cudart.found()
  executable('matmul', 'matmul.c', dependencies: [kernelselect_dep, cudart, math])
endif
if cublaslt.found()
  executable(
    'cublaslt_algorithms',
    'cublaslt_algorithms.c',
    dependencies: [kernelselect_dep, cublaslt],
  )
  cublas = cc.find_library('cublas', dirs: toolkit_library_dirs)
  executable('from_cublas', 'from_cublas.c', dependencies: [kernelselect_dep, cublas, cublaslt, math])
endif
