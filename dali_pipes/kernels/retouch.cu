// Blurs, sharpens and blacks out. pet_loader/_cpu/retouch.py is the reference for the arithmetic.

struct RetouchRow {
    Picture in, out;
    long long code;
};

// One channel of a picture, which goes on beyond its edges.
struct Channel {
    const unsigned char* bytes;
    long long width, height;

    __device__ int at(int x, int y, long long border) const {
        return bytes[3 * (folded(y, height, border) * width + folded(x, width, border))];
    }
};

// Without a `sigma`, all taps weigh the same. Those beyond five sigma change no level.
__device__ inline float blurred(const Channel& in, int x, int y, int reach_x, int reach_y, float sigma) {
    const int far = sigma > 0 ? (int)(5 * sigma) + 1 : reach_x + reach_y;
    if (reach_x > far) reach_x = far;
    if (reach_y > far) reach_y = far;
    float sum = 0, total = 0;
    for (int dy = -reach_y; dy <= reach_y; ++dy) {
        for (int dx = -reach_x; dx <= reach_x; ++dx) {
            const float weight = sigma > 0 ? expf(-(dx * dx + dy * dy) / (2 * sigma * sigma)) : 1.0f;
            sum += weight * in.at(x + dx, y + dy, BORDER_REFLECT), total += weight;
        }
    }
    return sum / total;
}

// Finds the median bit by bit: it is the highest level that at most half of the taps lie under.
__device__ inline int median(const Channel& in, int x, int y, int reach) {
    int found = 0;
    for (int bit = 128; bit > 0; bit /= 2) {
        int under = 0;
        for (int dy = -reach; dy <= reach; ++dy) {
            for (int dx = -reach; dx <= reach; ++dx) under += in.at(x + dx, y + dy, BORDER_EDGE) < found + bit;
        }
        if (under <= 2 * reach * (reach + 1)) found += bit;
    }
    return found;
}

extern "C" __global__ void retouch_pictures(const RetouchRow* table, const float* all_values,
                                            unsigned char* decoded, unsigned char* scratch, int blocks) {
    const RetouchRow row = table[blockIdx.x / blocks];
    const float* values = all_values + 4 * (blockIdx.x / blocks);
    unsigned char* out = row.out.bytes(decoded, scratch);
    const int width = (int)row.in.width, height = (int)row.in.height;
    FOR_EACH_PIXEL(i, row.in.pixels(), blocks) {
        const int x = i % width, y = i / width;
        for (int c = 0; c < 3; ++c) {
            const Channel in = {row.in.bytes(decoded, scratch) + c, width, height};
            float level = in.bytes[3LL * i];
            if (row.code == TOUCH_GAUSSIAN || row.code == TOUCH_BOX) {
                level = blurred(in, x, y, (int)values[0] / 2, (int)values[1] / 2, values[2]);
            } else if (row.code == TOUCH_MEDIAN) {
                level = median(in, x, y, (int)values[0] / 2);
            } else if (row.code == TOUCH_BLACK_OUT) {
                if (x >= values[0] && y >= values[1] && x < values[2] && y < values[3]) level = 0;
            } else if (x > 0 && y > 0 && x < width - 1 && y < height - 1) {
                const float smooth = rintf((9 * blurred(in, x, y, 1, 1, 0) + 4 * level) / 13);
                level = values[0] * level + (1 - values[0]) * smooth;
            }
            out[3LL * i + c] = (unsigned char)clamp_level(rintf(level));
        }
    }
}
