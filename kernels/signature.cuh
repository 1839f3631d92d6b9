// Goes before a user's source. KS_RECORD_SIGNATURE(kernel), after it, adds an empty kernel whose
// mangled name spells out the types that `kernel` takes, even if that is extern "C". The host reads
// the name back in lib/families/custom/signature.c.
//
// Every name has a prefix, since the user's options may define any other as a macro.
#if __cplusplus >= 201103L

// What a number is: 0 for none of these, 1 for floating-point, 2 for an integer, a bool or an enum.
template <class KsT> constexpr __device__ int ks_category(KsT *)
{
    return __is_enum(KsT) ? 2 : 0;
}

#define KS_CATEGORY(ks_type, ks_number)                                                            \
    constexpr __device__ int ks_category(ks_type *)                                                \
    {                                                                                              \
        return ks_number;                                                                          \
    }
#define KS_INTEGER_CATEGORY(ks_type) KS_CATEGORY(signed ks_type, 2) KS_CATEGORY(unsigned ks_type, 2)
KS_CATEGORY(float, 1)
KS_CATEGORY(double, 1)
KS_CATEGORY(bool, 2)
KS_CATEGORY(char, 2)
KS_INTEGER_CATEGORY(char)
KS_INTEGER_CATEGORY(short)
KS_INTEGER_CATEGORY(int)
KS_INTEGER_CATEGORY(long)
KS_INTEGER_CATEGORY(long long)

// Strips qualifiers and references.
template <class KsT> struct ks_plain {
    typedef KsT ks_type;
};
template <class KsT> struct ks_plain<const KsT> : ks_plain<KsT> {
};
template <class KsT> struct ks_plain<volatile KsT> : ks_plain<KsT> {
};
template <class KsT> struct ks_plain<const volatile KsT> : ks_plain<KsT> {
};
template <class KsT> struct ks_plain<KsT &> : ks_plain<KsT> {
};

// The type of the member x, as of float4, or else the type itself.
template <class KsT, class = void> struct ks_lane : ks_plain<KsT> {
};
template <class KsT>
struct ks_lane<KsT, decltype(void(sizeof(((KsT *)0)->x)))> : ks_plain<decltype(KsT::x)> {
};

// Bits 0 to 3: the lane's category. 4 to 7: 1 for a pointer. 8 to 31: the lane's size. From 32 on:
// the whole size. The sizes are 0 for a type that has none, such as void.
template <class KsT, class = void> struct ks_value_code {
    static constexpr unsigned long long ks_code = 0;
};
template <class KsT> struct ks_value_code<KsT, decltype(void(sizeof(KsT)))> {
    typedef typename ks_lane<KsT>::ks_type KsLane;
    static constexpr unsigned long long ks_code =
        ks_category((KsLane *)0) | (sizeof(KsLane) & 0xffffff) << 8 | sizeof(KsT) << 32;
};

template <class KsT> struct ks_argument_code : ks_value_code<KsT> {
};
template <class KsT> struct ks_argument_code<KsT *> {
    static constexpr unsigned long long ks_code =
        ks_value_code<typename ks_plain<KsT>::ks_type>::ks_code | 1 << 4;
};
template <class KsT> struct ks_argument_code<KsT &> : ks_argument_code<KsT *> {
};

template <unsigned long long...> struct ks_codes {
};
template <class... KsT>
__device__ ks_codes<ks_argument_code<KsT>::ks_code...> ks_codes_of(void (*)(KsT...));

template <class> __global__ void ks_signature()
{
}

#define KS_RECORD_SIGNATURE(...)                                                                   \
    template __global__ void ks_signature<decltype(ks_codes_of(__VA_ARGS__))>();
#else
#define KS_RECORD_SIGNATURE(...)
#endif
