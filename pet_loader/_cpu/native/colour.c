// Applies a row's colour ops in place, and rounds to 8 bits after each.
#include <math.h>

#include "vectors.h"

enum { NONE, BRIGHTNESS, CONTRAST, SATURATION, HUE, SOLARIZE };
enum { SSD_LEVELS = 100, SSD_HSV, POSTERIZE = 104, SOLARIZE_ADD, CHANNELS, HSV_SHIFT, AUTOCONTRAST, EQUALIZE };
enum { VALUES = 3 };  // of each op

typedef uint8_t Table[3][256];

static bool needs_all_pixels(double code) { return code == CONTRAST || code == AUTOCONTRAST || code == EQUALIZE; }

bool needs_whole_picture(const double *codes, int slots) {
    for (int slot = 0; slot < slots; slot++) {
        if (needs_all_pixels(codes[slot])) return true;
    }
    return false;
}

INLINE Floats grey_of(Colours c) { return 0.299f * c.red + 0.587f * c.green + 0.114f * c.blue; }

INLINE Colours about(Colours c, float factor, Floats pivot) {
    const Floats rest = (1 - factor) * pivot;
    return (Colours){factor * c.red + rest, factor * c.green + rest, factor * c.blue + rest};
}

// Returns the hue in sixths of a turn, from -1 to 5, times the chroma.
INLINE Floats hue_by_chroma(Colours c, Floats high, Floats chroma) {
    const Floats not_red = choose(high == c.green, 2 * chroma + c.blue - c.red, 4 * chroma + c.red - c.green);
    return choose(high == c.red, c.green - c.blue, not_red);
}

// `hue` is in sixths of a turn.
INLINE Colours from_hsv(Floats hue, Floats chroma, Floats high) {
    hue -= 6 * floored(hue * (1.f / 6));
    return (Colours){
        high - chroma * clamped(lesser(hue - 1, 5 - hue), 0, 1),
        high - chroma * clamped(greater(1 - hue, hue - 3), 0, 1),
        high - chroma * clamped(greater(3 - hue, hue - 5), 0, 1),
    };
}

// Returns `unit * part / whole` as OpenCV's 8-bit HSV rounds it, with 12-bit reciprocals.
INLINE Floats ratio_in_8_bits(Floats part, Floats whole, float unit) {
    return floored((part * rounded(4096 * unit / greater(whole, all(1))) + 2048) * (1.f / 4096));
}

INLINE Colours changed(Colours c, int code, const float v[VALUES]) {
    if (code == BRIGHTNESS) return about(c, v[0], all(0));
    if (code == CONTRAST) return about(c, v[0], all(v[1]));
    if (code == SATURATION) return about(c, v[0], grey_of(c));
    const Floats high = greater(greater(c.red, c.green), c.blue), chroma = high - lesser(lesser(c.red, c.green), c.blue);
    const Floats hue = hue_by_chroma(c, high, chroma);
    if (code == HUE) return from_hsv(hue / greater(chroma, all(1)) + 6 * v[0], chroma, high);

    const Floats new_hue = (ratio_in_8_bits(hue, chroma, 30) + v[0]) * (1.f / 30);
    const Floats saturation = ratio_in_8_bits(chroma, high, 255);
    if (code == HSV_SHIFT) {
        const Floats new_high = clamped(high + v[2], 0, 255);
        return from_hsv(new_hue, new_high * clamped(saturation + v[1], 0, 255) * (1.f / 255), new_high);
    }
    c = from_hsv(new_hue, high * floored(clamped(saturation * v[1], 0, 255)) * (1.f / 255), high);
    return (Colours){floored(c.red), floored(c.green), floored(c.blue)};
}

INLINE void change_all(Picture picture, int code, const float values[VALUES]) {
    const float v[VALUES] = {values[0], values[1], values[2]};
    for (int y = 0; y < picture.height; y++) {
        uint32_t *line = picture.pixels + y * picture.stride;
        for (int x = 0; x < picture.width; x += LANES) {
            store_some(line + x, pack(changed(load_pixels(line + x), code, v)), picture.width - x);
        }
    }
}

static void reorder(Picture picture, int red, int green, int blue) {
    for (int y = 0; y < picture.height; y++) {
        uint32_t *line = picture.pixels + y * picture.stride;
        for (int x = 0; x < picture.width; x += LANES) {
            const Words old = (Words)load(line + x);
            const Words new = (old >> 8 * red & 255) | (old >> 8 * green & 255) << 8 | (old >> 8 * blue & 255) << 16;
            store_some(line + x, new, picture.width - x);
        }
    }
}

static float mean_grey(Picture picture) {
    double total = 0;
    for (int y = 0; y < picture.height; y++) {
        const uint32_t *line = picture.pixels + y * picture.stride;
        uint32_t red = 0, green = 0, blue = 0;
        for (int x = 0; x < picture.width; x++) {
            red += line[x] & 255;
            green += line[x] >> 8 & 255;
            blue += line[x] >> 16 & 255;
        }
        total += 0.299 * red + 0.587 * green + 0.114 * blue;
    }
    return total / picture.width / picture.height;
}

static void tabulate_by_histogram(Picture picture, int code, Table table) {
    int64_t histograms[3][256] = {0};
    for (int y = 0; y < picture.height; y++) {
        const uint32_t *line = picture.pixels + y * picture.stride;
        for (int x = 0; x < picture.width; x++) {
            for (int c = 0; c < 3; c++) histograms[c][line[x] >> 8 * c & 255]++;
        }
    }
    for (int c = 0; c < 3; c++) {
        const int64_t *counts = histograms[c];
        int low = 0, high = 255;
        while (!counts[low]) low++;
        while (!counts[high]) high--;
        const int64_t step = ((int64_t)picture.width * picture.height - counts[high]) / 255;
        int64_t darker = step / 2;
        for (int level = 0; level < 256; darker += counts[level++]) {
            int64_t mapped = level;
            if (code == AUTOCONTRAST && high > low) mapped = (level - low) * 255 / (high - low);
            if (code == EQUALIZE && step) mapped = darker / step;
            table[c][level] = CLAMP(mapped, 0, 255);
        }
    }
}

static void tabulate(Job *job, int code, const double *v, Table table) {
    for (int level = 0; level < 256; level++) {
        double mapped;
        if (code == SOLARIZE) mapped = level >= (float)v[0] ? 255 - level : level;
        else if (code == SOLARIZE_ADD) mapped = level < 128 ? level + v[0] : level;
        else if (code == POSTERIZE) mapped = level & 0xff00 >> whole(job, v[0], 0, 8);
        else if (code == SSD_LEVELS) mapped = floor(CLAMP(level + v[0], 0, 255)) * v[1];
        else refuse(job);
        table[0][level] = table[1][level] = table[2][level] = (uint8_t)CLAMP(mapped, 0, 255);
    }
}

static void look_up(Picture picture, Table table) {
    for (int y = 0; y < picture.height; y++) {
        uint32_t *line = picture.pixels + y * picture.stride;
        for (int x = 0; x < picture.width; x++) {
            line[x] = table[0][line[x] & 255] | table[1][line[x] >> 8 & 255] << 8 | table[2][line[x] >> 16 & 255] << 16;
        }
    }
}

void recolour(Job *job, Picture picture, Rect wanted, const double *codes, const double *values, int slots) {
    for (int slot = 0; slot < slots; slot++, values += VALUES) {
        const int code = whole(job, codes[slot], NONE, EQUALIZE);
        if (code == NONE) continue;
        float v[VALUES];
        for (int i = 0; i < VALUES; i++) {
            if (!(fabs(values[i]) <= 1e4)) refuse(job);
            v[i] = values[i];
        }
        if (code == CONTRAST) v[1] = mean_grey(picture);
        const bool is_read_later = needs_whole_picture(codes + slot + 1, slots - slot - 1);
        const Picture part = is_read_later ? picture : part_of(picture, wanted);
        Table table;
        switch (code) {  // each call with a constant code becomes a loop of its own
            case BRIGHTNESS: change_all(part, BRIGHTNESS, v); break;
            case CONTRAST: change_all(part, CONTRAST, v); break;
            case SATURATION: change_all(part, SATURATION, v); break;
            case HUE: change_all(part, HUE, v); break;
            case SSD_HSV: change_all(part, SSD_HSV, v); break;
            case HSV_SHIFT: change_all(part, HSV_SHIFT, v); break;
            case CHANNELS: reorder(part, whole(job, v[0], 0, 2), whole(job, v[1], 0, 2), whole(job, v[2], 0, 2)); break;
            default:
                if (needs_all_pixels(code)) tabulate_by_histogram(picture, code, table);
                else tabulate(job, code, values, table);
                look_up(part, table);
        }
    }
}
