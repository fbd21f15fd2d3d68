// Mirrors pictures, and lays one on another of the same size.
#include "vectors.h"

static void swap(uint32_t *a, uint32_t *b) {
    const uint32_t pixel = *a;
    *a = *b;
    *b = pixel;
}

void mirror(Picture picture, bool across, bool down) {
    for (int y = 0; across && y < picture.height; y++) {
        uint32_t *line = picture.pixels + y * picture.stride;
        for (int x = 0; x < picture.width / 2; x++) swap(line + x, line + picture.width - 1 - x);
    }
    for (int y = 0; down && y < picture.height / 2; y++) {
        uint32_t *upper = picture.pixels + y * picture.stride;
        uint32_t *lower = picture.pixels + (picture.height - 1 - y) * picture.stride;
        for (int x = 0; x < picture.width; x++) swap(upper + x, lower + x);
    }
}

void blend(Picture canvas, Picture patch, float weight) {
    for (int y = 0; y < patch.height; y++) {
        uint32_t *to = canvas.pixels + y * canvas.stride;
        const uint32_t *from = patch.pixels + y * patch.stride;
        for (int x = 0; x < patch.width; x += LANES) {
            const Colours beneath = weighted(load_pixels(to + x), all(1 - weight));
            store_some(to + x, pack(add_weighted(beneath, load_pixels(from + x), all(weight))), patch.width - x);
        }
    }
}

void paste_through(Picture canvas, Picture patch, const uint8_t *stencil, ptrdiff_t stride) {
    for (int y = 0; y < patch.height; y++) {
        uint32_t *restrict to = canvas.pixels + y * canvas.stride;
        const uint32_t *from = patch.pixels + y * patch.stride;
        const uint8_t *shows = stencil + y * stride;
        for (int x = 0; x < patch.width; x++) {
            const uint32_t mask = shows[x] ? UINT32_MAX : 0;
            to[x] = (from[x] & mask) | (to[x] & ~mask);
        }
    }
}
