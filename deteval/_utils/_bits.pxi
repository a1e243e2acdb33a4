# Operations on 64 bits, which each compiler spells in its own way.

from libc.stdint cimport uint8_t, uint64_t

cdef extern from *:
    """
    #ifdef __GNUC__  // calls to these few-line functions would cost more than their work
    #undef CYTHON_INLINE
    #define CYTHON_INLINE inline __attribute__((always_inline))
    #endif
    #include <cstdint>
    #ifdef _MSC_VER
    #include <intrin.h>
    static inline uint64_t high_product(uint64_t a, uint64_t b) { return __umulh(a, b); }
    static inline int top_zeros(uint64_t a) {
        unsigned long bit; _BitScanReverse64(&bit, a); return 63 - bit;
    }
    static inline int low_zeros(uint64_t a) {
        unsigned long bit; _BitScanForward64(&bit, a); return bit;
    }
    #else
    static inline uint64_t high_product(uint64_t a, uint64_t b) {
        return (uint64_t)((unsigned __int128)a * b >> 64);
    }
    #define top_zeros __builtin_clzll
    #define low_zeros __builtin_ctzll
    #endif
    static inline uint64_t eight_bytes(const uint8_t* p) {
        return (uint64_t)p[0] | (uint64_t)p[1] << 8 | (uint64_t)p[2] << 16 | (uint64_t)p[3] << 24
            | (uint64_t)p[4] << 32 | (uint64_t)p[5] << 40 | (uint64_t)p[6] << 48
            | (uint64_t)p[7] << 56;
    }
    """
    uint64_t high_product(uint64_t, uint64_t) noexcept nogil
    int top_zeros(uint64_t) noexcept nogil
    int low_zeros(uint64_t) noexcept nogil
    uint64_t eight_bytes(const uint8_t*) noexcept nogil
