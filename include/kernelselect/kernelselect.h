/* All of libkernelselect. base.h states the rules that hold throughout. */
#ifndef KERNELSELECT_H
#define KERNELSELECT_H

#include "base.h"
#include "collector.h"
#include "context.h"
#include "custom.h"
#include "device.h"
#include "family.h"
#include "gemm.h"
#include "grouped_gemm.h"
#include "layernorm.h"
#include "layernorm_backward.h"
#include "results.h"
#include "scales.h"
#include "space.h"
#include "study.h"
#include "trial.h"
#include "tune.h"
#include "workload.h"

#endif
