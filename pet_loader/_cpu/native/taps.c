// The weights with which Pillow and OpenCV resize along one axis.
#include <math.h>
#include <string.h>

#include "native.h"

// The input pixels from `low` up to `high` that one output pixel reads, and what weighs them.
typedef struct {
    int low, high;
    double centre, stretch;  // whole coordinates are pixel centres
} Reach;

static double sinc(double x) { return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x); }

static int radius_of(const Axis *axis) {
    if (axis->filter == LANCZOS) return axis->as_opencv ? 4 : 3;
    return axis->filter == CUBIC ? 2 : 1;
}

static bool averages(const Axis *axis) { return axis->filter == AREA && axis->area_averages; }

static double weight_at(const Axis *axis, Reach reach, int pixel) {
    const double distance = fabs(pixel - reach.centre);
    if (averages(axis)) return CLAMP((reach.stretch + 1) / 2 - distance, 0, 1);
    const double x = distance / reach.stretch;
    const int radius = radius_of(axis);
    if (x >= radius) return 0;
    if (axis->filter == LANCZOS) return sinc(x) * sinc(x / radius);
    if (axis->filter != CUBIC) return 1 - x;
    const double a = axis->as_opencv ? -0.75 : -0.5;
    return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * a;
}

static Reach reach_of(const Axis *axis, int output) {
    const double scale = 1 / ((double)axis->scaled / axis->input);  // rounded as OpenCV's is
    Reach reach = {.centre = (output + 0.5) * scale - 0.5, .stretch = 1};
    if (!axis->as_opencv || averages(axis)) {
        reach.stretch = MAX(scale, 1);
    } else if (axis->filter == NEAREST) {
        reach.centre = floor(output * scale);
    } else if (axis->filter == AREA) {  // it blends the first two pixels that a cell touches
        const double first = floor(output * scale), share = output + 1 - (first + 1) / scale;
        reach.centre = first + (share <= 0 ? 0 : share - floor(share));
    }
    const double radius = averages(axis) ? (reach.stretch + 1) / 2 : radius_of(axis) * reach.stretch;
    reach.low = (int)floor(reach.centre - radius) + 1;
    reach.high = (int)ceil(reach.centre + radius);
    if (!axis->as_opencv) {  // Pillow leaves out what lies beyond the picture, and OpenCV repeats its border
        reach.low = MAX(reach.low, 0);
        reach.high = MIN(reach.high, axis->input);
    }
    return reach;
}

// Returns the pixel at hand that stands for one of the input.
static int at_hand(const Axis *axis, int pixel) {
    return (CLAMP(pixel - axis->held_at, 0, axis->held - 1) + axis->cropped) >> axis->halvings;
}

Taps make_taps(Job *job, Axis axis) {
    const double widest = 2 * radius_of(&axis) * MAX((double)axis.input / axis.scaled, 1);
    Taps taps = {.count = axis.count, .pitch = ((int)widest >> axis.halvings) + 3, .low = INT32_MAX};
    taps.start = reserve(job, taps.count, sizeof(int));
    taps.length = reserve(job, taps.count, sizeof(int));
    taps.weights = reserve(job, taps.count, taps.pitch * sizeof(float));
    memset(taps.weights, 0, (size_t)taps.count * taps.pitch * sizeof(float));
    int high = 0;
    for (int i = 0; i < taps.count; i++) {
        const Reach reach = reach_of(&axis, axis.mirrored ? axis.scaled - 1 - (axis.first + i) : axis.first + i);
        const int start = at_hand(&axis, reach.low), length = at_hand(&axis, reach.high - 1) + 1 - start;
        if (length < 1 || length > taps.pitch) refuse(job);
        float *weights = taps.weights + (size_t)i * taps.pitch;
        double total = 0;
        for (int pixel = reach.low; pixel < reach.high; pixel++) {
            const double weight = weight_at(&axis, reach, pixel);
            weights[at_hand(&axis, pixel) - start] += weight;
            total += weight;
        }
        for (int tap = 0; tap < length; tap++) weights[tap] /= (float)total;
        taps.start[i] = start;
        taps.length[i] = length;
        taps.longest = MAX(taps.longest, length);
        taps.low = MIN(taps.low, start);
        high = MAX(high, start + length);
    }
    for (int i = 0; i < taps.count; i++) taps.start[i] -= taps.low;
    taps.span = high - taps.low;
    return taps;
}
