// Writes lines of levels into a picture, or normalised into the batch.
#include "vectors.h"

typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));
typedef uint8_t Bytes __attribute__((vector_size(LANES)));

INLINE int bytes_of(int type) { return type == AS_UINT8 ? 1 : type == AS_FLOAT16 || type == AS_BFLOAT16 ? 2 : 4; }

static bool is_planar(const Sink *sink) { return sink->type != AS_RGBX && sink->pixel_bytes == bytes_of(sink->type); }

Sink sink_of(Picture picture) {
    return (Sink){.corner = (char *)picture.pixels, .pixel_bytes = 4, .line_bytes = 4 * picture.stride, .type = AS_RGBX};
}

Sink moved(Sink sink, int x, int y) {
    sink.corner += x * sink.pixel_bytes + y * sink.line_bytes;
    return sink;
}

// Drops the low bits, and rounds a tie to the even side.
INLINE Words shortened(Words bits, int dropped) {
    return (bits + ((1u << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
}

INLINE Words as_float16(Floats values) {
    const Words sign = (Words)values >> 16 & 0x8000;
    const Floats size = lesser((Floats)((Words)values & 0x7fffffff), all(65536));  // which is infinite there
    const Words normal = shortened((Words)size - ((127u - 15) << 23), 13);
    const Words subnormal = (Words)nearest_ints(lesser(size, all(0x1p-14f)) * 0x1p24f);
    return sign | (Words)choose(size < 0x1p-14f, (Floats)subnormal, (Floats)normal);
}

// Returns each value's bits in the low end of its lane.
INLINE Words encoded(Floats values, int type) {
    if (type == AS_FLOAT16) return as_float16(values);
    if (type == AS_BFLOAT16) return shortened((Words)values, 16);
    return type == AS_UINT8 ? as_bytes(values) : (Words)values;
}

INLINE void store_run(char *to, Words bits, int count, int type) {
    if (bytes_of(type) == 4) memcpy(to, &(Words[]){bits}, 4 * count);
    if (bytes_of(type) == 2) memcpy(to, &(Halves[]){__builtin_convertvector(bits, Halves)}, 2 * count);
    if (bytes_of(type) == 1) memcpy(to, &(Bytes[]){__builtin_convertvector(bits, Bytes)}, count);
}

INLINE void put_channels(const Sink *sink, int y, int width, Line upper, Line lower, float share, int type) {
    const int size = bytes_of(type);
    for (int channel = 0; channel < 3; channel++) {
        const int colour = sink->bgr ? 2 - channel : channel;
        const float *above = upper.red + colour * upper.pitch, *below = lower.red + colour * lower.pitch;
        const float offset = sink->offset[channel];
        const float of_above = (1 - share) * sink->gain[channel], of_below = share * sink->gain[channel];
        char *to = sink->corner + y * sink->line_bytes + channel * sink->plane_bytes;
#define BITS_AT(x) encoded(load(above + x) * of_above + offset + load(below + x) * of_below, type)
        int x = 0;
        if (is_planar(sink)) {
            const int streamed = type == AS_FLOAT32 && can_stream(to) ? width / LANES * LANES : 0;
            for (; x < streamed; x += LANES) stream(to + x * size, (Floats)BITS_AT(x));
            for (; x + LANES <= width; x += LANES) store_run(to + x * size, BITS_AT(x), LANES, type);
            if (x < width) store_run(to + x * size, BITS_AT(x), width - x, type);
            continue;
        }
        for (; x < width; x += LANES) {
            const Words bits[] = {BITS_AT(x)};
            for (int i = 0; i < MIN(LANES, width - x); i++) memcpy(to + 3 * (x + i) * size, (char *)bits + 4 * i, size);
        }
    }
}

void put_line(const Sink *sink, int y, int width, Line upper, Line lower, float share) {
    // Each call with a constant type becomes a loop of its own.
    if (sink->type == AS_FLOAT32) put_channels(sink, y, width, upper, lower, share, AS_FLOAT32);
    if (sink->type == AS_FLOAT16) put_channels(sink, y, width, upper, lower, share, AS_FLOAT16);
    if (sink->type == AS_BFLOAT16) put_channels(sink, y, width, upper, lower, share, AS_BFLOAT16);
    if (sink->type == AS_UINT8) put_channels(sink, y, width, upper, lower, share, AS_UINT8);
    if (sink->type != AS_RGBX) return;
    uint32_t *to = (uint32_t *)(sink->corner + y * sink->line_bytes);
    for (int x = 0; x < width; x += LANES) {
        const Colours above = weighted(load_line(upper, x), all(1 - share));
        store_some(to + x, pack(add_weighted(above, load_line(lower, x), all(share))), width - x);
    }
}

void put_picture(Job *job, Sink sink, Picture picture) {
    const Line line = new_line(job, picture.width);
    for (int y = 0; y < picture.height; y++) {
        const uint32_t *from = picture.pixels + y * picture.stride;
        if (sink.type == AS_RGBX) {
            memcpy(sink.corner + y * sink.line_bytes, from, 4 * (size_t)picture.width);
            continue;
        }
        for (int x = 0; x < picture.width; x += LANES) store_line(line, x, load_pixels(from + x));
        put_line(&sink, y, picture.width, line, line, 0);
    }
}

void put_colour(Job *job, Sink sink, Rect rect, uint32_t rgb) {
    if (rect.width <= 0 || rect.height <= 0) return;
    const Line line = new_line(job, rect.width);
    for (int x = 0; x < rect.width; x += LANES) store_line(line, x, unpack((Words){0} + rgb));
    sink = moved(sink, rect.x, rect.y);
    put_line(&sink, 0, rect.width, line, line, 0);
    for (int plane = 0; plane < (is_planar(&sink) ? 3 : 1); plane++) {
        char *first = sink.corner + plane * sink.plane_bytes;
        for (int y = 1; y < rect.height; y++) memcpy(first + y * sink.line_bytes, first, rect.width * sink.pixel_bytes);
    }
}

static void zero(char *to, size_t length) {
    const size_t unaligned = MIN(-(uintptr_t)to % sizeof(Floats), length);
    const size_t streamed = can_stream(to + unaligned) ? (length - unaligned) / sizeof(Floats) * sizeof(Floats) : 0;
    memset(to, 0, unaligned);
    for (size_t i = 0; i < streamed; i += sizeof(Floats)) stream(to + unaligned + i, all(0));
    memset(to + unaligned + streamed, 0, length - unaligned - streamed);
}

void finish_writing(void) { fence_streams(); }

void put_zeros(Sink sink, Rect rect) {
    if (rect.width <= 0 || rect.height <= 0) return;
    sink = moved(sink, rect.x, rect.y);
    for (int plane = 0; plane < (is_planar(&sink) ? 3 : 1); plane++) {
        char *first = sink.corner + plane * sink.plane_bytes;
        for (int y = 0; y < rect.height; y++) zero(first + y * sink.line_bytes, rect.width * sink.pixel_bytes);
    }
}
