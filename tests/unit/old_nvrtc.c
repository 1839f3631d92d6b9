/* An NVRTC that knows sm_75 alone and compiles nothing, to be found before the real one. */
#define NEVER_CALLED(name)                                                                         \
    int nvrtc##name(void);                                                                         \
    int nvrtc##name(void)                                                                          \
    {                                                                                              \
        return 1;                                                                                  \
    }

// clang-format off
NEVER_CALLED(AddNameExpression) NEVER_CALLED(CompileProgram) NEVER_CALLED(CreateProgram)
NEVER_CALLED(DestroyProgram) NEVER_CALLED(GetCUBIN) NEVER_CALLED(GetCUBINSize)
NEVER_CALLED(GetErrorString) NEVER_CALLED(GetLoweredName) NEVER_CALLED(GetPTX)
NEVER_CALLED(GetPTXSize) NEVER_CALLED(GetProgramLog) NEVER_CALLED(GetProgramLogSize)

int nvrtcVersion(int *major, int *minor), nvrtcGetNumSupportedArchs(int *count),
    nvrtcGetSupportedArchs(int *known);
// clang-format on

int nvrtcVersion(int *major, int *minor)
{
    *major = 12;
    *minor = 0;
    return 0;
}

int nvrtcGetNumSupportedArchs(int *count)
{
    *count = 1;
    return 0;
}

int nvrtcGetSupportedArchs(int *known)
{
    *known = 75;
    return 0;
}
