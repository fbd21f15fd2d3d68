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

extern "C" __global__ void erase_rectangles(const float* table, void* images, int type, int blocks,
                                            long long image_stride, long long channel_stride,
                                            long long line_stride, long long column_stride) {
    const int image = blockIdx.x / blocks;
    const float* row = table + 12 * image;
    const int width = (int)row[2], area = width * (int)row[3], mode = (int)row[4];
    FOR_EACH_PIXEL(i, 3 * area, blocks) {
        const int channel = i / area, y = (int)row[1] + i % area / width, x = (int)row[0] + i % width;
        const float noise = mode == 0 ? 0.0f : normal_noise((int)row[5] + (mode == 1 ? channel : i));
        const long long at =
            image * image_stride + channel * channel_stride + y * line_stride + x * column_stride;
        store(images, at, row[6 + channel] + row[9 + channel] * noise, type);
    }
}
