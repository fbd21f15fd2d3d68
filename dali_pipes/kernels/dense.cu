// Draws masks and label maps at the output size. Each layer has a row in a table, and a run of
// `blocks` blocks. Every output pixel is written, so the output needs no clearing.

struct SampledRow {
    long long out, width, height, item_bytes;  // items of 1, 4 and 8 bytes: uint8, float, int64
    long long pixels, source_width, source_height;
    long long axes, is_sheared;  // the xs, the ys, and with shear its terms by line and by column
    long long fill, smooth;
};

__device__ inline int pixel_at(const SampledRow& row, const unsigned char* pixels, float x, float y) {
    const bool inside = x >= 0 && x < row.source_width && y >= 0 && y < row.source_height;
    return inside ? pixels[row.pixels + (long long)y * row.source_width + (int)x] : (int)row.fill;
}

extern "C" __global__ void sample_planes(const SampledRow* table, const unsigned char* pixels,
                                         const float* axes, unsigned char* outputs, int blocks) {
    const SampledRow row = table[blockIdx.x / blocks];
    const int width = (int)row.width, count = (int)(row.width * row.height);
    const float *xs = axes + row.axes, *ys = xs + width;
    const float *xs_by_line = ys + row.height, *ys_by_column = xs_by_line + row.height;
    unsigned char* out = outputs + row.out;
    FOR_EACH_PIXEL(i, count, blocks) {
        const int column = i % width, line = i / width;
        float x = xs[column], y = ys[line];
        if (row.is_sheared) x += xs_by_line[line], y += ys_by_column[column];
        int value;
        if (row.smooth) {
            const float left = floorf(x), top = floorf(y), right = x - left, below = y - top;
            const float upper = pixel_at(row, pixels, left, top) * (1 - right) +
                                pixel_at(row, pixels, left + 1, top) * right;
            const float lower = pixel_at(row, pixels, left, top + 1) * (1 - right) +
                                pixel_at(row, pixels, left + 1, top + 1) * right;
            value = upper * (1 - below) + lower * below >= 0.5f;
        } else {
            value = pixel_at(row, pixels, floorf(x + 0.5f), floorf(y + 0.5f));
        }
        if (row.item_bytes == 1) {
            out[i] = (unsigned char)value;
        } else if (row.item_bytes == 4) {
            ((float*)out)[i] = (float)value;
        } else {
            ((long long*)out)[i] = value;
        }
    }
}

struct RasterizedRow {
    long long out, width, height, first_ring, rings, left, top, right, bottom;
};

// pycocotools walks each edge on a grid five times as fine as the pixels. A column of pixels changes
// sides where the walk steps from fine column 5x + 2 to 5x + 3. Following the same walk gives its
// masks exactly.
__device__ inline int fine(float coordinate) { return (int)(5.0 * coordinate + 0.5); }
__device__ inline int walked(int from, double slope, int steps) {
    return (int)(from + slope * steps + 0.5);
}

// Returns the fine line at which an edge, whose ends lie on both sides, leaves fine column `u`.
__device__ inline int crossing(int x0, int y0, int x1, int y1, int u) {
    const int across = x1 > x0 ? x1 - x0 : x0 - x1, down = y1 > y0 ? y1 - y0 : y0 - y1;
    if (across >= down ? x0 > x1 : y0 > y1) {  // walk along the longer axis, upwards
        const int x = x0, y = y0;
        x0 = x1, y0 = y1, x1 = x, y1 = y;
    }
    if (across >= down) {
        const double slope = (double)(y1 - y0) / across;
        const int before = walked(y0, slope, u - x0), after = walked(y0, slope, u + 1 - x0);
        return before < after ? before : after;
    }
    const double slope = (double)(x1 - x0) / down;
    int steps = (int)((u + 0.5 - x0) / slope) - 1;  // the last one before the crossing, or less
    if (steps < 0) steps = 0;
    while (steps < down && (walked(x0, slope, steps + 1) <= u) == (x0 <= u)) ++steps;
    return y0 + steps;
}

// One thread owns one column of one mask. Bit 1 marks where the current ring changes sides.
extern "C" __global__ void rasterize_polygons(const RasterizedRow* table, const float* vertices,
                                              const int* rings, unsigned char* outputs, int blocks) {
    const RasterizedRow row = table[blockIdx.x / blocks];
    const int x = blockIdx.x % blocks * blockDim.x + threadIdx.x, u = 5 * x + 2;
    if (x >= row.width) return;
    unsigned char* column = outputs + row.out + x;
    for (int y = 0; y < row.height; ++y) column[y * row.width] = 0;
    if (x < row.left || x >= row.right) return;

    for (const int* ring = rings + row.first_ring; ring < rings + row.first_ring + row.rings; ++ring) {
        int first = (int)row.bottom, last = (int)row.top;
        int x0 = fine(vertices[2 * ring[1] - 2]), y0 = fine(vertices[2 * ring[1] - 1]);
        for (int i = ring[0]; i < ring[1]; ++i) {
            const int x1 = fine(vertices[2 * i]), y1 = fine(vertices[2 * i + 1]);
            if ((x0 <= u) != (x1 <= u)) {
                int y = (int)ceil((crossing(x0, y0, x1, y1, u) + 0.5) / 5 - 0.5);
                y = y < row.top ? (int)row.top : y > row.bottom ? (int)row.bottom : y;
                if (y < row.bottom) column[y * row.width] ^= 2;
                if (y < first) first = y;
                if (y > last) last = y;
            }
            x0 = x1, y0 = y1;
        }
        int inside = 0;
        for (int y = first; y <= last && y < row.bottom; ++y) {
            const int value = column[y * row.width];
            inside ^= value >> 1;
            column[y * row.width] = (unsigned char)((value & 1) | inside);
        }
    }
}

struct FilledRow {
    long long out, width, height, first_run, runs;
};

struct Run {
    int column, top, bottom;
};

// One thread owns one column of one mask. All threads go down in step, so their writes coalesce.
extern "C" __global__ void fill_runs(const FilledRow* table, const Run* runs, unsigned char* outputs,
                                     int blocks) {
    const FilledRow row = table[blockIdx.x / blocks];
    const int x = blockIdx.x % blocks * blockDim.x + threadIdx.x;
    if (x >= row.width) return;
    const long long end = row.first_run + row.runs;
    long long next = row.first_run;
    for (long long high = end; next < high;) {  // bisects for this column's first run
        const long long middle = (next + high) / 2;
        if (runs[middle].column < x) next = middle + 1; else high = middle;
    }
    Run run = {x, 0, 0};
    for (int y = 0; y < row.height; ++y) {
        while (y >= run.bottom && next < end && runs[next].column == x) run = runs[next++];
        outputs[row.out + y * row.width + x] = y >= run.top && y < run.bottom;
    }
}
