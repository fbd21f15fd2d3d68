// Overwrites one rectangle of each normalised image. The table and the noise are those of erase.py.

__device__ inline unsigned scrambled(unsigned z) {
    z = (z ^ (z >> 16)) * 0x85EBCA6Bu;
    z = (z ^ (z >> 13)) * 0xC2B2AE35u;
    return z ^ (z >> 16);
}

__device__ inline float normal_noise(unsigned position) {
    position &= (1u << 20) - 1;
    const float radius = ((scrambled(2 * position + 1) >> 8) + 1) / 16777216.0f;
    const float turn = (scrambled(2 * position + 2) >> 8) / 16777216.0f;
    return sqrtf(-2 * logf(radius)) * cosf(6.2831853f * turn);
}

// The bits of the nearest float16, for a value that is far from overflowing it.
__device__ inline unsigned short half_bits(float value) {
    int exponent = -13;
    if (fabsf(value) >= 1 / 16384.0f) frexpf(value, &exponent);
    const int magnitude = ((exponent + 13) << 10) + (int)rintf(ldexpf(fabsf(value), 11 - exponent));
    return (unsigned short)((value < 0 ? 0x8000 : 0) | magnitude);
}

extern "C" __global__ void erase_rectangles(const int* table, void* images, int is_half, int blocks,
                                            long long image_stride, long long channel_stride,
                                            long long line_stride, long long column_stride) {
    const int image = blockIdx.x / blocks;
    const int* row = table + 6 * image;
    const int width = row[2], area = width * row[3], mode = row[4];
    const int first = blockIdx.x % blocks * blockDim.x + threadIdx.x;
    for (int i = first; i < 3 * area; i += blocks * blockDim.x) {
        const int channel = i / area, y = row[1] + i % area / width, x = row[0] + i % width;
        const float value = mode == 0 ? 0.0f : normal_noise(row[5] + (mode == 1 ? channel : i));
        const long long at =
            image * image_stride + channel * channel_stride + y * line_stride + x * column_stride;
        if (is_half) {
            ((unsigned short*)images)[at] = half_bits(value);
        } else {
            ((float*)images)[at] = value;
        }
    }
}
