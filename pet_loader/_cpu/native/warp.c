// Samples a picture through a matrix as OpenCV does, with a plain colour outside.
#include "vectors.h"

// Where one axis is sampled: the pixels, brought into the picture, and their weights.
typedef struct {
    Ints pixels[4], is_inside[4];
    Floats weights[4];
} Samples;

INLINE Samples sample_axis(Floats at, int side, int taps) {
    Samples samples;
    const Floats base = taps == 1 ? rounded(at) : floored(at), t = at - base, s = 1 - t;
    for (int tap = 0; tap < taps; tap++) {
        const Floats pixel = base + (float)(taps == 4 ? tap - 1 : tap), nearest = clamped(pixel, 0, side - 1);
        samples.pixels[tap] = to_ints(nearest);
        samples.is_inside[tap] = pixel == nearest;
    }
    if (taps == 4) {
        const float a = -0.75f;
        samples.weights[0] = a * t * s * s;
        samples.weights[1] = ((a + 2) * t - (a + 3)) * t * t + 1;
        samples.weights[2] = ((a + 2) * s - (a + 3)) * s * s + 1;
        samples.weights[3] = a * s * t * t;
    } else {
        samples.weights[0] = taps == 1 ? all(1) : s;
        samples.weights[1] = t;
    }
    return samples;
}

// The common case, in which all four pixels are there.
INLINE Colours sample_inside(Picture input, Floats xs, Floats ys) {
    const Ints left = to_ints(xs), top = to_ints(ys), offsets = top * (int)input.stride + left;
    const Floats of_right = xs - to_floats(left), of_lower = ys - to_floats(top);
    Colours sum = {0};
    for (int j = 0; j < 2; j++) {
        const Floats of_line = j ? of_lower : 1 - of_lower;
        Words pair[2];
        gather_pairs(input.pixels + j * input.stride, offsets, pair);
        sum = add_weighted(sum, unpack(pair[0]), of_line - of_line * of_right);
        sum = add_weighted(sum, unpack(pair[1]), of_line * of_right);
    }
    return sum;
}

INLINE Colours sample(Picture input, Floats xs, Floats ys, Words fill, int taps) {
    const Samples across = sample_axis(xs, input.width, taps), down = sample_axis(ys, input.height, taps);
    Colours sum = {0};
    for (int j = 0; j < taps; j++) {
        const Ints line = down.pixels[j] * (int)input.stride;
        for (int i = 0; i < taps; i++) {
            const Words found = gather(input.pixels, line + across.pixels[i]);
            const Words words = (Words)choose(across.is_inside[i] & down.is_inside[j], (Floats)found, (Floats)fill);
            sum = add_weighted(sum, unpack(words), across.weights[i] * down.weights[j]);
        }
    }
    return taps == 4 ? as_levels(sum) : sum;
}

INLINE void warp_line(Picture input, const double m[6], uint32_t fill_rgb, int y, int width, int taps, Line out) {
    const Words fill = (Words){0} + fill_rgb;
    const float start_x = m[1] * y + m[2], start_y = m[4] * y + m[5], step_x = m[0], step_y = m[3];
    Floats columns;
    for (int i = 0; i < LANES; i++) columns[i] = i;
    for (int x = 0; x < width; x += LANES, columns += LANES) {
        // Three pixels out, every tap finds the fill.
        const Floats xs = clamped(start_x + step_x * columns, -3, input.width + 2);
        const Floats ys = clamped(start_y + step_y * columns, -3, input.height + 2);
        const Ints is_near = (xs > -3) & (xs < input.width + 2.f) & (ys > -3) & (ys < input.height + 2.f);
        const Ints is_not_inside = (xs < 0) | (xs >= input.width - 1.f) | (ys < 0) | (ys >= input.height - 1.f);
        if (taps == 2 && !any(is_not_inside)) store_line(out, x, sample_inside(input, xs, ys));
        else store_line(out, x, any(is_near) ? sample(input, xs, ys, fill, taps) : unpack(fill));
    }
}

void warp(Job *job, Picture input, const double matrix[6], const Step *step, Sink sink, int width, int height) {
    const Line line = new_line(job, width);
    for (int y = 0; y < height; y++) {
        // Each call with constant taps becomes a loop of its own.
        if (step->filter == LINEAR) warp_line(input, matrix, step->fill_rgb, y, width, 2, line);
        else if (step->filter == CUBIC) warp_line(input, matrix, step->fill_rgb, y, width, 4, line);
        else warp_line(input, matrix, step->fill_rgb, y, width, 1, line);
        put_line(&sink, y, width, line, line, 0);
    }
}
