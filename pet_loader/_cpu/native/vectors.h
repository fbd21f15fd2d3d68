// Vectors of the compiler's own, which become AVX2, SSE2 or NEON instructions.
#pragma once

#include <string.h>

#include "native.h"

#define INLINE static inline __attribute__((always_inline))

#ifdef __AVX2__
#include <immintrin.h>
#define LANES 8
#else
#define LANES 4
#endif

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));

typedef struct {
    Floats red, green, blue;
} Colours;

INLINE Floats all(float value) { return value - (Floats){0}; }
INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
INLINE Ints to_ints(Floats values) { return __builtin_convertvector(values, Ints); }

INLINE Floats load(const void *from) {
    Floats values;
    memcpy(&values, from, sizeof values);
    return values;
}

INLINE void store(void *to, Floats values) { memcpy(to, &values, sizeof values); }

// Stores no more than `count` words.
INLINE void store_some(void *to, Words values, int count) {
    if (count >= LANES) store(to, (Floats)values);
    else memcpy(to, &(Words[]){values}, 4 * count);
}

INLINE Floats choose(Ints mask, Floats yes, Floats no) {
    return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no));
}

#ifdef __AVX2__
INLINE Floats lesser(Floats a, Floats b) { return _mm256_min_ps(a, b); }
INLINE Floats greater(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats rounded(Floats a) { return _mm256_round_ps(a, _MM_FROUND_TO_NEAREST_INT); }
INLINE Floats floored(Floats a) { return _mm256_floor_ps(a); }
INLINE bool any(Ints mask) { return _mm256_movemask_ps((Floats)mask); }
INLINE Ints nearest_ints(Floats a) { return (Ints)_mm256_cvtps_epi32(a); }
#else
INLINE Floats lesser(Floats a, Floats b) { return choose(a < b, a, b); }
INLINE Floats greater(Floats a, Floats b) { return choose(a > b, a, b); }
// Up to 2^22, adding this much leaves no bits for a fraction.
INLINE Floats rounded(Floats a) { return (a + 0x1.8p23f) - 0x1.8p23f; }
INLINE Floats floored(Floats a) { return rounded(a) + to_floats(rounded(a) > a); }
INLINE bool any(Ints mask) { return mask[0] | mask[1] | mask[2] | mask[3]; }
INLINE Ints nearest_ints(Floats a) { return to_ints(rounded(a)); }
#endif

// Streaming stores bypass the caches. They fill a batch faster on AMD's CPUs, and slower on Intel's.
#ifdef __AVX2__
INLINE bool can_stream(const void *to) { return __builtin_cpu_is("amd") && (uintptr_t)to % sizeof(Floats) == 0; }
INLINE void stream(void *to, Floats values) { _mm256_stream_ps(to, values); }
INLINE void fence_streams(void) { _mm_sfence(); }
#else
INLINE bool can_stream(const void *to) { return false; }
INLINE void stream(void *to, Floats values) { store(to, values); }
INLINE void fence_streams(void) {}
#endif

// NaN becomes `low`.
INLINE Floats clamped(Floats a, float low, float high) { return lesser(greater(a, all(low)), all(high)); }
INLINE Words as_bytes(Floats a) { return (Words)nearest_ints(clamped(a, 0, 255)); }

INLINE Colours as_levels(Colours c) {
    return (Colours){clamped(c.red, 0, 255), clamped(c.green, 0, 255), clamped(c.blue, 0, 255)};
}

INLINE Words gather(const uint32_t *pixels, Ints offsets) {
    Words words;
    for (int i = 0; i < LANES; i++) words[i] = pixels[offsets[i]];
    return words;
}

// Gives the pixels at some offsets, and those to their right.
INLINE void gather_pairs(const uint32_t *pixels, Ints offsets, Words pair[2]) {
#ifdef __AVX2__
    int64_t p[LANES];
    for (int i = 0; i < LANES; i++) memcpy(p + i, pixels + offsets[i], sizeof *p);
    const Floats a = (Floats)_mm256_setr_epi64x(p[0], p[1], p[4], p[5]), b = (Floats)_mm256_setr_epi64x(p[2], p[3], p[6], p[7]);
    pair[0] = (Words)_mm256_shuffle_ps(a, b, 0x88);
    pair[1] = (Words)_mm256_shuffle_ps(a, b, 0xdd);
#else
    for (int i = 0; i < 2; i++) pair[i] = gather(pixels + i, offsets);
#endif
}

// AVX2 moves bytes about in one step, where a shift and a mask are two.
INLINE Floats channel_of(Words pixels, int channel) {
#ifdef __AVX2__
    const Words bytes = (Words){0, 4, 8, 12, 0, 4, 8, 12} + channel + 0x80808000;
    return to_floats((Ints)_mm256_shuffle_epi8((__m256i)pixels, (__m256i)bytes));
#else
    return to_floats((Ints)(pixels >> 8 * channel & 255));
#endif
}

INLINE Colours unpack(Words pixels) {
    return (Colours){channel_of(pixels, 0), channel_of(pixels, 1), channel_of(pixels, 2)};
}

INLINE Colours load_pixels(const uint32_t *from) { return unpack((Words)load(from)); }

INLINE Words pack(Colours c) { return as_bytes(c.red) | as_bytes(c.green) << 8 | as_bytes(c.blue) << 16; }

INLINE Colours load_line(Line line, int x) {
    return (Colours){load(line.red + x), load(line.red + line.pitch + x), load(line.red + 2 * line.pitch + x)};
}

INLINE void store_line(Line line, int x, Colours c) {
    store(line.red + x, c.red);
    store(line.red + line.pitch + x, c.green);
    store(line.red + 2 * line.pitch + x, c.blue);
}

INLINE Colours add_weighted(Colours sum, Colours c, Floats weight) {
    return (Colours){sum.red + c.red * weight, sum.green + c.green * weight, sum.blue + c.blue * weight};
}

INLINE Colours weighted(Colours c, Floats weight) {
    return (Colours){c.red * weight, c.green * weight, c.blue * weight};
}
