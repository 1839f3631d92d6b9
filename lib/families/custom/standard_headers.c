#include "families/custom/standard_headers.h"

#include <string.h>

/* The types are spelled as in <cuda/std/cstdint>, so that a kernel may include both. */
static const char integers[] =
    "typedef signed char int8_t; typedef unsigned char uint8_t;\n"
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
    "#define offsetof(type, member) ((::size_t)__INTADDR__(&((type *)0)->member))\n"
    "namespace std { using ::size_t; using ::ptrdiff_t; }\n";

static const char output[] = "namespace std { using ::size_t; using ::printf; }\n";
static const char strings[] = "namespace std { using ::size_t; using ::memcpy; using ::memset; }\n";

static const char limits[] = "#define CHAR_BIT 8\n"
                             "#define INT_MAX 0x7fffffff\n"
                             "#define INT_MIN (-INT_MAX - 1)\n"
                             "#define UINT_MAX 0xffffffff\n"
                             "#define LLONG_MAX 0x7fffffffffffffffLL\n"
                             "#define LLONG_MIN (-LLONG_MAX - 1)\n";

static const char floats[] = "#define FLT_MAX 3.40282347e+38F\n"
                             "#define FLT_MIN 1.17549435e-38F\n"
                             "#define FLT_EPSILON 1.19209290e-7F\n"
                             "#define DBL_MAX 1.7976931348623157e+308\n"
                             "#define DBL_MIN 2.2250738585072014e-308\n"
                             "#define DBL_EPSILON 2.2204460492503131e-16\n";

static const char mathematics[] =
    "#define INFINITY __builtin_bit_cast(float, 0x7f800000)\n"
    "#define NAN __builtin_bit_cast(float, 0x7fffffff)\n"
    "#define M_E 2.71828182845904523536\n"
    "#define M_LOG2E 1.44269504088896340736\n"
    "#define M_LN2 0.69314718055994530942\n"
    "#define M_PI 3.14159265358979323846\n"
    "#define M_PI_2 1.57079632679489661923\n"
    "#define M_2_SQRTPI 1.12837916709551257390\n"
    "#define M_SQRT2 1.41421356237309504880\n"
    "#define M_SQRT1_2 0.70710678118654752440\n"
    "namespace std { using ::abs; using ::fabs; using ::fmin; using ::fmax; using ::fma;\n"
    "using ::floor; using ::ceil; using ::round; using ::sqrt; using ::pow; using ::exp;\n"
    "using ::log; using ::log2; using ::sin; using ::cos; using ::tan; using ::tanh;\n"
    "using ::atan2; using ::erf; using ::isnan; using ::isinf; using ::isfinite;\n"
    "using ::fmod; using ::exp2; using ::expm1; using ::log1p; using ::trunc; using ::rint;\n"
    "using ::copysign; using ::hypot; }\n";

/* Functions such as printf(), assert(), memcpy() and sqrtf() are built into NVRTC. */
static const struct {
    const char *c_name, *cpp_name, *text;
} headers[] = {
    {"<assert.h>", "<cassert>", ""},
    {"<float.h>", "<cfloat>", floats},
    {"<limits.h>", "<climits>", limits},
    {"<math.h>", "<cmath>", mathematics},
    {"<stddef.h>", "<cstddef>", definitions},
    {"<stdint.h>", "<cstdint>", integers},
    {"<stdio.h>", "<cstdio>", output},
    {"<stdlib.h>", "<cstdlib>", ""},
    {"<string.h>", "<cstring>", strings},
    {"<cuda.h>", "<cuda.h>", ""}, /* includes <stdlib.h> */
};

/* Moves *at past blanks and `word`, if that comes next. */
static bool skip(const char **at, const char *word)
{
    const char *next = *at + strspn(*at, " \t");
    if (strncmp(next, word, strlen(word)) != 0)
        return false;
    *at = next + strlen(word);
    return true;
}

/* Moves *line past its #include of a standard header, if it has one, and marks that header. */
static void skip_include(const char **line, bool *included)
{
    const char *at = *line;
    if (!skip(&at, "#") || !skip(&at, "include"))
        return;
    for (size_t i = 0; i < KSI_COUNT(headers); i++) {
        if (skip(&at, headers[i].c_name) || skip(&at, headers[i].cpp_name)) {
            included[i] = true;
            *line = at;
            return;
        }
    }
}

static size_t line_length(const char *line)
{
    size_t length = strcspn(line, "\n");
    return length + (line[length] == '\n');
}

/* A source that asks which compiler it has brings its own stand-ins, which ours could upset. */
static bool knows_nvrtc(const char *code)
{
    return strstr(code, "__CUDACC_RTC__") != NULL;
}

void ksi_print_standard_headers(ksi_text *program, const char *code)
{
    if (knows_nvrtc(code))
        return;
    bool included[KSI_COUNT(headers)] = {false};
    for (const char *line = code; *line; line += line_length(line))
        skip_include(&line, included);
    for (size_t i = 0; i < KSI_COUNT(headers); i++)
        ksi_text_printf(program, "%s", included[i] ? headers[i].text : "");
}

void ksi_print_without_standard_headers(ksi_text *program, const char *code)
{
    bool included[KSI_COUNT(headers)], as_it_is = knows_nvrtc(code);
    for (const char *line = code; *line; line += line_length(line)) {
        if (!as_it_is)
            skip_include(&line, included);
        ksi_text_add(program, line, line_length(line));
    }
}
