// Applies each row's colour ops in place. The COLOUR_ names are defined from steps.py at compile
// time, and pet_loader/_cpu/colour.py is the reference for the arithmetic.

__device__ inline float grey_of(const float* rgb) {
    return 0.299f * rgb[0] + 0.587f * rgb[1] + 0.114f * rgb[2];
}

// Returns the hue in sixths of a turn, from -1 to 5.
__device__ inline float hue_of(const float* rgb, float high, float chroma) {
    if (chroma == 0) return 0;
    if (high == rgb[0]) return (rgb[1] - rgb[2]) / chroma;
    return high == rgb[1] ? 2 + (rgb[2] - rgb[0]) / chroma : 4 + (rgb[0] - rgb[1]) / chroma;
}

__device__ inline void set_hsv(float* rgb, float hue, float chroma, float high) {
    for (int c = 0; c < 3; ++c) {
        const float turns = (hue + 5 - 2 * c) / 6, sector = 6 * (turns - floorf(turns));
        rgb[c] = high - chroma * fmaxf(fminf(fminf(sector, 4 - sector), 1.0f), 0.0f);
    }
}

// Returns `unit * part / whole` as OpenCV rounds it, with a table of 12-bit reciprocals.
__device__ inline float ratio_in_8_bits(float part, float whole, float unit) {
    return whole == 0 ? 0 : floorf((part * rintf(4096 * unit / whole) + 2048) / 4096);
}

__device__ inline void apply_colour(float* rgb, int code, const float* values, float mean_grey) {
    const float value = values[0];
    const float high = fmaxf(fmaxf(rgb[0], rgb[1]), rgb[2]);
    const float chroma = high - fminf(fminf(rgb[0], rgb[1]), rgb[2]);
    if (code == COLOUR_BRIGHTNESS || code == COLOUR_CONTRAST || code == COLOUR_SATURATION) {
        const float pivot = code == COLOUR_BRIGHTNESS ? 0 : code == COLOUR_CONTRAST ? mean_grey : grey_of(rgb);
        for (int c = 0; c < 3; ++c) rgb[c] = value * rgb[c] + (1 - value) * pivot;
    } else if (code == COLOUR_HUE) {
        set_hsv(rgb, hue_of(rgb, high, chroma) + 6 * value, chroma, high);
    } else if (code == COLOUR_SOLARIZE) {
        for (int c = 0; c < 3; ++c) rgb[c] = rgb[c] >= value ? 255 - rgb[c] : rgb[c];
    } else if (code == COLOUR_SSD_LEVELS) {
        for (int c = 0; c < 3; ++c) rgb[c] = floorf(floorf(clamp_level(rgb[c] + value)) * values[1]);
    } else if (code == COLOUR_SSD_HSV) {  // by way of OpenCV's 8-bit HSV
        const float hue = ratio_in_8_bits(rintf(hue_of(rgb, high, chroma) * chroma), chroma, 30) + value;
        const float saturation = ratio_in_8_bits(chroma, high, 255);
        set_hsv(rgb, hue / 30, high * floorf(clamp_level(saturation * values[1])) / 255, high);
        for (int c = 0; c < 3; ++c) rgb[c] = floorf(rgb[c]);
    } else if (code == COLOUR_HSV_SHIFT) {
        const float hue = ratio_in_8_bits(rintf(hue_of(rgb, high, chroma) * chroma), chroma, 30) + value;
        const float saturation = clamp_level(ratio_in_8_bits(chroma, high, 255) + values[1]);
        const float new_high = clamp_level(high + values[2]);
        set_hsv(rgb, hue / 30, new_high * saturation / 255, new_high);
    } else if (code == COLOUR_POSTERIZE) {
        for (int c = 0; c < 3; ++c) rgb[c] = (int)rgb[c] & (0xFF00 >> (int)value);
    } else if (code == COLOUR_SOLARIZE_ADD) {
        for (int c = 0; c < 3; ++c) rgb[c] += rgb[c] < 128 ? value : 0;
    } else if (code == COLOUR_CHANNELS) {
        const float before[3] = {rgb[0], rgb[1], rgb[2]};
        for (int c = 0; c < 3; ++c) rgb[c] = before[(int)values[c]];
    } else if (code == COLOUR_OPENCV_GREY || code == COLOUR_VIDEO_LUMA) {
        const int red = (int)rgb[0], green = (int)rgb[1], blue = (int)rgb[2];
        const int grey = (9798 * red + 19235 * green + 3735 * blue + 16384) >> 15;
        const int luma = (65481 * red + 128553 * green + 24966 * blue + 127500) / 255000 + 16;
        for (int c = 0; c < 3; ++c) rgb[c] = code == COLOUR_OPENCV_GREY ? grey : luma;
    }
    for (int c = 0; c < 3; ++c) rgb[c] = clamp_level(rintf(rgb[c]));
}

// Adds up each picture's channels as its contrast op will find them. `totals` start at 0.
extern "C" __global__ void sum_before_contrast(const Picture* table, const int* codes,
                                               const float* values, int slots,
                                               unsigned long long* totals, unsigned char* decoded,
                                               unsigned char* scratch, int blocks) {
    const int row = blockIdx.x / blocks;
    const Picture picture = table[row];
    const unsigned char* bytes = picture.bytes(decoded, scratch);
    int contrast = row * slots;
    while (contrast < (row + 1) * slots && codes[contrast] != COLOUR_CONTRAST) ++contrast;
    if (contrast == (row + 1) * slots) return;
    unsigned long long sum[3] = {0, 0, 0};
    FOR_EACH_PIXEL(i, picture.pixels(), blocks) {
        float rgb[3];
        for (int c = 0; c < 3; ++c) rgb[c] = bytes[3LL * i + c];
        for (int op = row * slots; op < contrast; ++op) {
            apply_colour(rgb, codes[op], values + COLOUR_VALUES * op, 0);
        }
        for (int c = 0; c < 3; ++c) sum[c] += (unsigned long long)rgb[c];
    }
    for (int c = 0; c < 3; ++c) atomicAdd(totals + 3 * row + c, sum[c]);
}

__device__ inline bool follows_histogram(int code) {
    return code == COLOUR_AUTOCONTRAST || code == COLOUR_EQUALIZE;
}

// Fills each picture's three histograms in `levels`, which start at 0, if its first op needs them.
extern "C" __global__ void count_levels(const Picture* table, const int* codes, int slots,
                                        unsigned long long* levels, unsigned char* decoded,
                                        unsigned char* scratch, int blocks) {
    const int row = blockIdx.x / blocks;
    if (!follows_histogram(codes[row * slots])) return;
    const unsigned char* bytes = table[row].bytes(decoded, scratch);
    FOR_EACH_PIXEL(i, table[row].pixels(), blocks) {
        for (int c = 0; c < 3; ++c) atomicAdd(levels + 256 * (3 * row + c) + bytes[3LL * i + c], 1ULL);
    }
}

// Replaces each histogram with the table of new levels. A block has a picture, and a thread a channel.
extern "C" __global__ void tabulate_levels(const int* codes, int slots, unsigned long long* levels,
                                           unsigned char* decoded, unsigned char* scratch, int blocks) {
    const int code = codes[blockIdx.x * slots];
    if (threadIdx.x >= 3 || !follows_histogram(code)) return;
    unsigned long long* counts = levels + 256 * (3 * blockIdx.x + threadIdx.x);
    int low = 0, high = 255;
    while (counts[low] == 0) ++low;
    while (counts[high] == 0) --high;
    unsigned long long step = 0;
    for (int level = low; level < high; ++level) step += counts[level];
    step /= 255;
    unsigned long long darker = step / 2;
    for (int level = 0; level < 256; ++level) {
        long long mapped = level;
        if (code == COLOUR_AUTOCONTRAST && high > low) mapped = (level - low) * 255 / (high - low);
        if (code == COLOUR_EQUALIZE && step > 0) mapped = darker / step;
        darker += counts[level];
        counts[level] = within(mapped, 256);
    }
}

extern "C" __global__ void recolour_pictures(const Picture* table, const int* codes,
                                             const float* values, int slots,
                                             const unsigned long long* totals,
                                             const unsigned long long* levels, unsigned char* decoded,
                                             unsigned char* scratch, int blocks) {
    const int row = blockIdx.x / blocks;
    const Picture picture = table[row];
    unsigned char* bytes = picture.bytes(decoded, scratch);
    float mean[3];
    for (int c = 0; c < 3; ++c) mean[c] = (float)totals[3 * row + c] / picture.pixels();
    FOR_EACH_PIXEL(i, picture.pixels(), blocks) {
        float rgb[3];
        for (int c = 0; c < 3; ++c) rgb[c] = bytes[3LL * i + c];
        if (follows_histogram(codes[row * slots])) {
            for (int c = 0; c < 3; ++c) rgb[c] = levels[256 * (3 * row + c) + (int)rgb[c]];
        }
        for (int op = row * slots; op < (row + 1) * slots; ++op) {
            apply_colour(rgb, codes[op], values + COLOUR_VALUES * op, grey_of(mean));
        }
        for (int c = 0; c < 3; ++c) bytes[3LL * i + c] = (unsigned char)rgb[c];
    }
}
