// The geometric steps that follow DALI's graph, and the writing of the batch. The structs are the
// rows of the tables that pixels.py packs, and the steps are described in steps.py.

struct WindowRow {
    Picture in, out;
    long long input[2], held[2], scaled[2], mirror[2], origin[2];  // x, then y
    long long filter, as_opencv, fill[3];
};

__device__ inline float sinc(float x) {
    return x == 0.0f ? 1.0f : sinf(3.14159265f * x) / (3.14159265f * x);
}

__device__ inline float cubic(float x, float slope) {
    if (x < 1) return ((slope + 2) * x - (slope + 3)) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * slope : 0.0f;
}

// The input pixels, along one axis, that make one pixel of the resized picture.
struct Taps {
    int first, end, filter;
    float centre, stretch;  // in input pixels; a box filter is `stretch` wide
    float cubic_slope, lobes, total;

    __device__ float weight(int tap) const {
        const float offset = tap + 0.5f - centre, x = fabsf(offset / stretch);
        if (filter == FILTER_LINEAR) return fmaxf(1 - x, 0.0f);
        if (filter == FILTER_CUBIC) return cubic(x, cubic_slope);
        if (filter == FILTER_LANCZOS) return x < lobes ? sinc(x) * sinc(x / lobes) : 0.0f;
        if (filter == FILTER_NEAREST) return 1.0f;
        return fmaxf(fminf(offset + 0.5f, stretch / 2) - fmaxf(offset - 0.5f, -stretch / 2), 0.0f);
    }
};

// Pillow widens its filters to antialias, and leaves out taps beyond the picture. OpenCV does not.
__device__ inline Taps taps_of(const WindowRow& row, int axis, long long position) {
    const long long length = row.input[axis], scaled = row.scaled[axis];
    const double scale = (double)length / scaled;
    Taps taps;
    taps.filter = length == scaled ? FILTER_NEAREST : (int)row.filter;
    taps.centre = (float)((position + 0.5) * scale);
    taps.stretch = row.as_opencv ? 1.0f : fmaxf((float)scale, 1.0f);
    taps.cubic_slope = row.as_opencv ? -0.75f : -0.5f;
    taps.lobes = row.as_opencv ? 4.0f : 3.0f;
    float radius = taps.filter == FILTER_LANCZOS ? taps.lobes : taps.filter == FILTER_CUBIC ? 2 : 1;
    const long long under_corner = position * length / scaled;
    if (taps.filter == FILTER_AREA) {
        if (row.input[0] >= row.scaled[0] && row.input[1] >= row.scaled[1]) {
            taps.stretch = (float)scale, radius = 0.5f + 0.5f / taps.stretch;
        } else {  // OpenCV then blends the first two pixels that the cell touches
            const double share = fmax(position + 1 - (double)(under_corner + 1) * scaled / length, 0.0);
            taps.filter = FILTER_LINEAR;
            taps.centre = (float)(under_corner + 0.5 + share - floor(share));
        }
    }
    taps.first = (int)floorf(taps.centre - radius * taps.stretch + 0.5f);
    taps.end = (int)floorf(taps.centre + radius * taps.stretch + 0.5f);
    if (taps.filter == FILTER_NEAREST) {
        taps.first = (int)(row.as_opencv ? under_corner : (2 * position + 1) * length / (2 * scaled));
        taps.end = taps.first + 1;
    } else if (!row.as_opencv) {
        if (taps.first < 0) taps.first = 0;
        if (taps.end > length) taps.end = (int)length;
    }
    taps.total = 0;
    for (int tap = taps.first; tap < taps.end; ++tap) taps.total += taps.weight(tap);
    return taps;
}

__device__ inline long long within(long long position, long long length) {
    return position < 0 ? 0 : position < length ? position : length - 1;
}

extern "C" __global__ void resample_windows(const WindowRow* table, unsigned char* decoded,
                                            unsigned char* scratch, int blocks) {
    const WindowRow row = table[blockIdx.x / blocks];
    const unsigned char* in = row.in.bytes(decoded, scratch);
    unsigned char* out = row.out.bytes(decoded, scratch);
    const int width = (int)row.out.width;
    FOR_EACH_PIXEL(i, row.out.pixels(), blocks) {
        const long long x = row.origin[0] + i % width, y = row.origin[1] + i / width;
        if (x < 0 || x >= row.scaled[0] || y < 0 || y >= row.scaled[1]) {
            for (int c = 0; c < 3; ++c) out[3LL * i + c] = (unsigned char)row.fill[c];
            continue;
        }
        const Taps across = taps_of(row, 0, row.mirror[0] ? row.scaled[0] - 1 - x : x);
        const Taps down = taps_of(row, 1, row.mirror[1] ? row.scaled[1] - 1 - y : y);
        float sum[3] = {0, 0, 0};
        for (int line = down.first; line < down.end; ++line) {
            const unsigned char* bytes = in + 3 * row.in.width * within(line - row.held[1], row.in.height);
            float partial[3] = {0, 0, 0};
            for (int column = across.first; column < across.end; ++column) {
                const unsigned char* pixel = bytes + 3 * within(column - row.held[0], row.in.width);
                const float weight = across.weight(column) / across.total;
                for (int c = 0; c < 3; ++c) partial[c] += weight * pixel[c];
            }
            const float weight = down.weight(line) / down.total;
            for (int c = 0; c < 3; ++c) {  // Pillow keeps its first pass in 8 bits
                sum[c] += weight * (row.as_opencv ? partial[c] : clamp_level(floorf(partial[c] + 0.5f)));
            }
        }
        for (int c = 0; c < 3; ++c) out[3LL * i + c] = (unsigned char)clamp_level(sum[c] + 0.5f);
    }
}

struct WarpRow {
    Picture in, out;
    long long fill[3], filter, border;
};

// Returns the position whose pixel a border shows. Under a plain colour it stays outside.
__device__ inline long long folded(long long position, long long length, long long border) {
    if (border == BORDER_CONSTANT) return position;
    if (border == BORDER_EDGE || length == 1) return within(position, length);
    const long long repeats_edge = border == BORDER_SYMMETRIC, period = 2 * (length - 1 + repeats_edge);
    const long long phase = (position % period + period) % period;
    return phase < length ? phase : period - phase - repeats_edge;
}

// `matrices` lead from output to input.
extern "C" __global__ void warp_pictures(const WarpRow* table, const float* matrices,
                                         unsigned char* decoded, unsigned char* scratch, int blocks) {
    const WarpRow row = table[blockIdx.x / blocks];
    const float* m = matrices + 6 * (blockIdx.x / blocks);
    const unsigned char* in = row.in.bytes(decoded, scratch);
    unsigned char* out = row.out.bytes(decoded, scratch);
    const int width = (int)row.out.width;
    FOR_EACH_PIXEL(i, row.out.pixels(), blocks) {
        const int column = i % width, line = i / width;
        float x = m[0] * column + m[1] * line + m[2], y = m[3] * column + m[4] * line + m[5];
        if (row.filter == FILTER_NEAREST) x = floorf(x + 0.5f), y = floorf(y + 0.5f);
        const int side = row.filter == FILTER_NEAREST ? 1 : row.filter == FILTER_CUBIC ? 4 : 2;
        float sum[3] = {0, 0, 0};
        for (int tap = 0; tap < side * side; ++tap) {
            const float tap_x = floorf(x) + tap % side - side / 4, tap_y = floorf(y) + tap / side - side / 4;
            const float dx = fabsf(x - tap_x), dy = fabsf(y - tap_y);
            const float weight = side == 4 ? cubic(dx, -0.75f) * cubic(dy, -0.75f) : (1 - dx) * (1 - dy);
            const long long from_x = folded((long long)tap_x, row.in.width, row.border);
            const long long from_y = folded((long long)tap_y, row.in.height, row.border);
            const bool inside = from_x >= 0 && from_x < row.in.width && from_y >= 0 && from_y < row.in.height;
            const long long at = inside ? 3 * (from_y * row.in.width + from_x) : 0;
            for (int c = 0; c < 3; ++c) sum[c] += weight * (inside ? in[at + c] : (int)row.fill[c]);
        }
        for (int c = 0; c < 3; ++c) out[3LL * i + c] = (unsigned char)clamp_level(sum[c] + 0.5f);
    }
}

struct CanvasRow {
    Picture canvas;
    long long first_patch, end_patch;
};

struct PatchRow {
    Picture patch;
    long long left, top;
    long long stencil;  // where its bits start, in bytes; -1 if it has none
};

// A thread owns a pixel of the canvas, so patches that overlap are laid in their order.
extern "C" __global__ void paste_patches(const CanvasRow* table, const PatchRow* patches,
                                         const float* weights, const unsigned char* stencils,
                                         unsigned char* decoded, unsigned char* scratch, int blocks) {
    const CanvasRow row = table[blockIdx.x / blocks];
    unsigned char* out = row.canvas.bytes(decoded, scratch);
    const int width = (int)row.canvas.width;
    FOR_EACH_PIXEL(i, row.canvas.pixels(), blocks) {
        for (long long p = row.first_patch; p < row.end_patch; ++p) {
            const Picture patch = patches[p].patch;
            const long long x = i % width - patches[p].left, y = i / width - patches[p].top;
            if (x < 0 || x >= patch.width || y < 0 || y >= patch.height) continue;
            const long long at = y * patch.width + x, stencil = patches[p].stencil;
            if (stencil >= 0 && !(stencils[stencil + at / 8] >> at % 8 & 1)) continue;
            const unsigned char* pixel = patch.bytes(decoded, scratch) + 3 * at;
            for (int c = 0; c < 3; ++c) {
                const float blend = weights[p] * pixel[c] + (1 - weights[p]) * out[3LL * i + c];
                out[3LL * i + c] = (unsigned char)clamp_level(rintf(blend));
            }
        }
    }
}

// Writes all of a (n, 3, height, width) batch. `scaling` has three means, then three deviations.
extern "C" __global__ void write_batch(const Picture* table, const float* scaling, void* batch,
                                       int width, int height, int is_bgr, int type,
                                       int channels_last, unsigned char* decoded,
                                       unsigned char* scratch, int blocks) {
    const long long sample = blockIdx.x / blocks, area = (long long)width * height;
    const Picture picture = table[sample];
    const unsigned char* in = picture.bytes(decoded, scratch);
    FOR_EACH_PIXEL(i, area, blocks) {
        const int x = i % width, y = i / width;
        const bool inside = x < picture.width && y < picture.height;
        for (int c = 0; c < 3; ++c) {
            const long long from = 3 * (y * picture.width + x) + (is_bgr ? 2 - c : c);
            const float value = inside ? (in[from] - scaling[c]) / scaling[3 + c] : 0.0f;
            store(batch, 3 * sample * area + (channels_last ? 3LL * i + c : c * area + i), value, type);
        }
    }
}
