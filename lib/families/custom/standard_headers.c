#include "families/custom/standard_headers.h"

#include "base/hash.h"

#define ONCE "#pragma once\n"

/* The types are spelled as in <cuda/std/cstdint>, so that a kernel may include both. */
static const char integers[] =
    ONCE "typedef signed char int8_t; typedef unsigned char uint8_t;\n"
         "typedef short int16_t; typedef unsigned short uint16_t;\n"
         "typedef int int32_t; typedef unsigned uint32_t;\n"
         "typedef long long int64_t, intptr_t; typedef unsigned long long uint64_t, uintptr_t;\n"
         "namespace std { using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t;\n"
         "using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t;\n"
         "using ::intptr_t; using ::uintptr_t; using ::size_t; }\n"
         "#define INT8_MAX 0x7f\n"
         "#define INT8_MIN (-INT8_MAX - 1)\n"
         "#define UINT8_MAX 0xff\n"
         "#define INT16_MAX 0x7fff\n"
         "#define INT16_MIN (-INT16_MAX - 1)\n"
         "#define UINT16_MAX 0xffff\n"
         "#define INT32_MAX 0x7fffffff\n"
         "#define INT32_MIN (-INT32_MAX - 1)\n"
         "#define UINT32_MAX 0xffffffffU\n"
         "#define INT64_MAX 0x7fffffffffffffffLL\n"
         "#define INT64_MIN (-INT64_MAX - 1)\n"
         "#define UINT64_MAX 0xffffffffffffffffULL\n"
         "#define SIZE_MAX UINT64_MAX\n";

static const char definitions[] =
    ONCE "#define offsetof(type, member) ((::size_t)__INTADDR__(&((type *)0)->member))\n"
         "namespace std { using ::size_t; using ::ptrdiff_t; }\n";

static const char output[] = ONCE "namespace std { using ::size_t; using ::printf; }\n";
static const char strings[] =
    ONCE "namespace std { using ::size_t; using ::memcpy; using ::memset; }\n";

static const char limits[] = ONCE "#define CHAR_BIT 8\n"
                                  "#define CHAR_MAX ((char)-1 < 0 ? 0x7f : 0xff)\n"
                                  "#define CHAR_MIN (CHAR_MAX - UCHAR_MAX)\n"
                                  "#define UCHAR_MAX 0xff\n"
                                  "#define SHRT_MAX 0x7fff\n"
                                  "#define SHRT_MIN (-SHRT_MAX - 1)\n"
                                  "#define USHRT_MAX 0xffff\n"
                                  "#define INT_MAX 0x7fffffff\n"
                                  "#define INT_MIN (-INT_MAX - 1)\n"
                                  "#define UINT_MAX 0xffffffff\n"
                                  "#define LONG_MAX 0x7fffffffffffffffL\n"
                                  "#define LONG_MIN (-LONG_MAX - 1)\n"
                                  "#define ULONG_MAX 0xffffffffffffffffUL\n"
                                  "#define LLONG_MAX 0x7fffffffffffffffLL\n"
                                  "#define LLONG_MIN (-LLONG_MAX - 1)\n"
                                  "#define ULLONG_MAX 0xffffffffffffffffULL\n";

static const char abbreviations[] =
    ONCE "typedef unsigned short ushort; typedef unsigned uint; typedef unsigned long ulong;\n";

static const char floats[] = ONCE "#define FLT_MAX 3.40282347e+38F\n"
                                  "#define FLT_MIN 1.17549435e-38F\n"
                                  "#define FLT_EPSILON 1.19209290e-7F\n"
                                  "#define DBL_MAX 1.7976931348623157e+308\n"
                                  "#define DBL_MIN 2.2250738585072014e-308\n"
                                  "#define DBL_EPSILON 2.2204460492503131e-16\n";

static const char mathematics[] =
    ONCE "#define INFINITY __builtin_bit_cast(float, 0x7f800000)\n"
         "#define NAN __builtin_bit_cast(float, 0x7fffffff)\n"
         "#define HUGE_VALF INFINITY\n"
         "#define HUGE_VAL ((double)INFINITY)\n"
         "#define M_E 2.71828182845904523536\n"
         "#define M_LOG2E 1.44269504088896340736\n"
         "#define M_LOG10E 0.43429448190325182765\n"
         "#define M_LN2 0.69314718055994530942\n"
         "#define M_LN10 2.30258509299404568402\n"
         "#define M_PI 3.14159265358979323846\n"
         "#define M_PI_2 1.57079632679489661923\n"
         "#define M_PI_4 0.78539816339744830962\n"
         "#define M_1_PI 0.31830988618379067154\n"
         "#define M_2_PI 0.63661977236758134308\n"
         "#define M_2_SQRTPI 1.12837916709551257390\n"
         "#define M_SQRT2 1.41421356237309504880\n"
         "#define M_SQRT1_2 0.70710678118654752440\n"
         "namespace std { using ::abs; using ::fabs; using ::fmin; using ::fmax; using ::fma;\n"
         "using ::floor; using ::ceil; using ::round; using ::sqrt; using ::pow; using ::exp;\n"
         "using ::log; using ::log2; using ::sin; using ::cos; using ::tan; using ::tanh;\n"
         "using ::atan2; using ::erf; using ::isnan; using ::isinf; using ::isfinite;\n"
         "using ::fmod; using ::exp2; using ::expm1; using ::log1p; using ::trunc; using ::rint;\n"
         "using ::copysign; using ::hypot; }\n";

static const char algorithms[] =
    ONCE "namespace std {\n"
         "template <class T> __device__ constexpr const T &min(const T &a, const T &b)\n"
         "{ return b < a ? b : a; }\n"
         "template <class T> __device__ constexpr const T &max(const T &a, const T &b)\n"
         "{ return a < b ? b : a; } }\n";

/* libcu++ has these, in a namespace of its own. */
#define FROM_LIBCUDACXX(name)                                                                      \
    {                                                                                              \
        name, "#include <cuda/std/" name ">\nnamespace std { using namespace ::cuda::std; }\n"     \
    }

/* The whole of CUB has host code too, which NVRTC refuses. */
static const char cub[] = ONCE "#include <cub/block/block_adjacent_difference.cuh>\n"
                               "#include <cub/block/block_discontinuity.cuh>\n"
                               "#include <cub/block/block_exchange.cuh>\n"
                               "#include <cub/block/block_histogram.cuh>\n"
                               "#include <cub/block/block_load.cuh>\n"
                               "#include <cub/block/block_merge_sort.cuh>\n"
                               "#include <cub/block/block_radix_sort.cuh>\n"
                               "#include <cub/block/block_reduce.cuh>\n"
                               "#include <cub/block/block_scan.cuh>\n"
                               "#include <cub/block/block_shuffle.cuh>\n"
                               "#include <cub/block/block_store.cuh>\n"
                               "#include <cub/warp/warp_exchange.cuh>\n"
                               "#include <cub/warp/warp_load.cuh>\n"
                               "#include <cub/warp/warp_merge_sort.cuh>\n"
                               "#include <cub/warp/warp_reduce.cuh>\n"
                               "#include <cub/warp/warp_scan.cuh>\n"
                               "#include <cub/warp/warp_store.cuh>\n";

#define WITH_TWIN(name, text)                                                                      \
    {name ".h", text},                                                                             \
    {                                                                                              \
        "c" name, "#include <" name ".h>\n"                                                        \
    }

/* Functions such as printf(), assert(), memcpy() and sqrtf() are built into NVRTC. */
const ksi_memory_header ksi_standard_headers[] = {
    WITH_TWIN("assert", ""),
    WITH_TWIN("float", floats),
    WITH_TWIN("inttypes", "#include <stdint.h>\n"),
    WITH_TWIN("limits", limits),
    WITH_TWIN("math", mathematics),
    WITH_TWIN("stdbool", ""),
    WITH_TWIN("stddef", definitions),
    WITH_TWIN("stdint", integers),
    WITH_TWIN("stdio", output),
    WITH_TWIN("stdlib", ""),
    WITH_TWIN("string", strings),
    FROM_LIBCUDACXX("array"),
    FROM_LIBCUDACXX("complex"),
    FROM_LIBCUDACXX("limits"),
    FROM_LIBCUDACXX("tuple"),
    FROM_LIBCUDACXX("type_traits"),
    FROM_LIBCUDACXX("utility"),
    {"algorithm", algorithms},
    {"cub/cub.cuh", cub},
    {"sys/types.h", abbreviations},

    /* Only host code uses these, but a file that also has kernels may include them at its top. */
    WITH_TWIN("time", ""),
    {"chrono", ""},
    {"cuda.h", ""},
    {"iostream", "namespace std {}\n"},
    {"string", ""},
    {"vector", ""},
    {0},
};

uint64_t ksi_hash_standard_headers(uint64_t hash)
{
    for (const ksi_memory_header *header = ksi_standard_headers; header->name; header++)
        hash = ksi_hash_string(hash, header->text);
    return hash;
}
