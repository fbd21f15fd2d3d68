// Resizes across and then down, line by line, so that all in between stays in the nearest cache.
#include "vectors.h"

enum { GATHERED = 0, MOST_VECTORS = 4 };

// The taps of LANES output pixels. Each has as many as any other, of which some may weigh nothing.
typedef struct {
    Ints offsets;  // of each one's first tap, from `start`
    int start;
} Group;

typedef struct {
    int count, taps;
    int vectors;  // how many hold one tap of a whole group, or GATHERED
    Group *groups;
    Floats *weights;  // by group and tap
} Across;

static Across lay_out(Job *job, const Taps *taps) {
    Across across = {.count = (taps->count + LANES - 1) / LANES, .taps = taps->longest};
    across.groups = reserve(job, across.count, sizeof(Group));
    across.weights = reserve(job, across.count, across.taps * sizeof(Floats));
    for (int g = 0; g < across.count; g++) {
        Group *group = &across.groups[g];
        Floats *weights = across.weights + (size_t)g * across.taps;
        int low = taps->span, high = 0;
        for (int lane = 0; lane < LANES; lane++) {
            const int output = MIN(g * LANES + lane, taps->count - 1);
            const int start = MIN(taps->start[output], taps->span - across.taps), early = taps->start[output] - start;
            const float *its_weights = taps->weights + (size_t)output * taps->pitch;
            for (int tap = 0; tap < across.taps; tap++) weights[tap][lane] = tap < early ? 0 : its_weights[tap - early];
            group->offsets[lane] = start;
            low = MIN(low, start);
            high = MAX(high, start);
        }
        group->start = low;
        group->offsets -= low;
        across.vectors = MAX(across.vectors, (high - low) / LANES + 1);
    }
    if (across.vectors > MOST_VECTORS) across.vectors = GATHERED;
    return across;
}

// Returns the pixels at some offsets. Shuffling a few vectors is faster than loading each pixel.
INLINE Words pick(const uint32_t *pixels, Ints offsets, int vectors) {
#ifdef __AVX2__
    if (vectors != GATHERED) {
        Floats picked = _mm256_permutevar8x32_ps(load(pixels), (__m256i)offsets);
        for (int i = LANES; i < vectors * LANES; i += LANES) {
            const Floats later = _mm256_permutevar8x32_ps(load(pixels + i), (__m256i)offsets);
            picked = _mm256_blendv_ps(later, picked, (Floats)(offsets - i));
        }
        return (Words)picked;
    }
#endif
    return gather(pixels, offsets);
}

INLINE void filter_with(const Across *across, const uint32_t *pixels, int taps, int vectors, bool clamps, Line out) {
    const Floats *weights = across->weights;
    const Group *groups = across->groups;
    for (int g = 0, count = across->count; g < count; g++) {
        const Group group = groups[g];
        Colours sum = {0};
        for (int tap = 0; tap < taps; tap++) {
            sum = add_weighted(sum, unpack(pick(pixels + group.start + tap, group.offsets, vectors)), *weights++);
        }
        store_line(out, g * LANES, clamps ? as_levels(sum) : sum);
    }
}

static void filter_across(const Across *across, const uint32_t *pixels, bool clamps, Line out) {
    const int taps = across->taps, vectors = across->vectors;
    // Each call with constants becomes a loop of its own.
    if (vectors == 1 && taps == 2 && !clamps) filter_with(across, pixels, 2, 1, false, out);
    else if (vectors == 1) filter_with(across, pixels, taps, 1, clamps, out);
    else if (vectors == 2) filter_with(across, pixels, taps, 2, clamps, out);
    else filter_with(across, pixels, taps, vectors, clamps, out);
}

static bool overshoots(const Taps *taps) {
    for (size_t i = 0; i < (size_t)taps->count * taps->pitch; i++) {
        if (taps->weights[i] < 0) return true;
    }
    return false;
}

void resample(Job *job, Picture input, const Taps *taps_across, const Taps *down, bool clamps, Sink sink) {
    const Across across = lay_out(job, taps_across);
    const int width = taps_across->count, slots = down->longest;
    const bool clamps_result = overshoots(taps_across) || overshoots(down);

    // Each input line is filtered once, and kept in a ring for as long as output lines need it.
    Line *ring = reserve(job, slots, sizeof(Line)), *lines = reserve(job, slots, sizeof(Line));
    int *held = reserve(job, slots, sizeof(int));
    for (int slot = 0; slot < slots; slot++) {
        ring[slot] = new_line(job, width);
        held[slot] = -1;
    }
    const Line blended = new_line(job, width);
    for (int y = 0; y < down->count; y++) {
        const int length = down->length[y];
        const float *weights = down->weights + (size_t)y * down->pitch;
        for (int tap = 0; tap < length; tap++) {
            const int wanted = down->start[y] + tap, slot = wanted % slots;
            if (held[slot] != wanted) filter_across(&across, input.pixels + wanted * input.stride, clamps, ring[slot]);
            held[slot] = wanted;
            lines[tap] = ring[slot];
        }
        if (length <= 2 && !clamps_result) {
            put_line(&sink, y, width, lines[0], lines[length - 1], length == 2 ? weights[1] : 0);
            continue;
        }
        for (int x = 0; x < width; x += LANES) {
            Colours sum = {0};
            for (int tap = 0; tap < length; tap++) sum = add_weighted(sum, load_line(lines[tap], x), all(weights[tap]));
            store_line(blended, x, clamps_result ? as_levels(sum) : sum);
        }
        put_line(&sink, y, width, blended, blended, 0);
    }
}
