// What several kernels use.

// The bits of the nearest float16, for a value that is far from overflowing it.
__device__ inline unsigned short half_bits(float value) {
    int exponent = -13;
    if (fabsf(value) >= 1 / 16384.0f) frexpf(value, &exponent);
    const int magnitude = ((exponent + 13) << 10) + (int)rintf(ldexpf(fabsf(value), 11 - exponent));
    return (unsigned short)((value < 0 ? 0x8000 : 0) | magnitude);
}

__device__ inline void store(void* values, long long at, float value, int type) {
    if (type == TYPE_FLOAT16) {
        ((unsigned short*)values)[at] = half_bits(value);
    } else if (type == TYPE_UINT8) {
        ((unsigned char*)values)[at] = (unsigned char)value;
    } else {
        ((float*)values)[at] = value;
    }
}

// Each row of a launch's table has a run of `blocks` blocks, whose threads share out its pixels.
#define FOR_EACH_PIXEL(i, count, blocks) \
    for (int i = blockIdx.x % blocks * blockDim.x + threadIdx.x; i < count; i += blocks * blockDim.x)

__device__ inline float clamp_level(float level) { return fminf(fmaxf(level, 0.0f), 255.0f); }

// RGB bytes, line by line. They lie in DALI's output if `start` is negative, and else in scratch.
struct Picture {
    long long start, width, height;

    __device__ unsigned char* bytes(unsigned char* decoded, unsigned char* scratch) const {
        return start < 0 ? decoded + ~start : scratch + start;
    }
    __device__ int pixels() const { return (int)(width * height); }
};
