// Takes the pictures out of a padded batch. The table and the noise are those of unpack.py.

struct UnpackRow {
    long long start, width, height, transposed, is_grey_noise, seed;
};

__device__ inline float seeded_normal(unsigned long long seed, unsigned long long position) {
    unsigned long long z = seed + (position + 1) * 0x9E3779B97F4A7C15ull;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ull;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBull;
    z ^= z >> 31;
    const float radius = ((z >> 40) + 1) / 16777216.0f, turn = (z & 0xFFFFFF) / 16777216.0f;
    return sqrtf(-2 * logf(radius)) * cosf(6.2831853f * turn);
}

extern "C" __global__ void unpack_pictures(const UnpackRow* table, const float* sigmas,
                                           const unsigned char* levels, void* result,
                                           const unsigned char* batch, long long image_stride,
                                           long long channel_stride, long long line_stride,
                                           long long column_stride, int channels, int is_float,
                                           int blocks) {
    const int image = blockIdx.x / blocks;
    const UnpackRow row = table[image];
    const float sigma = sigmas[image];
    const long long area = row.width * row.height;
    const long long across = row.transposed ? line_stride : column_stride;
    const long long down = row.transposed ? column_stride : line_stride;
    FOR_EACH_PIXEL(i, area, blocks) {
        const unsigned char* pixel = batch + image * image_stride + i / row.width * down + i % row.width * across;
        for (int c = 0; c < channels; ++c) {
            const unsigned char level = levels[256 * c + pixel[c * channel_stride]];
            const long long at = c * area + i;
            if (is_float) {
                const float noise = sigma == 0 ? 0.0f : seeded_normal(row.seed, row.is_grey_noise ? i : at);
                ((float*)result)[row.start + at] = level + noise * sigma;
            } else {
                ((unsigned char*)result)[row.start + at] = level;
            }
        }
    }
}
