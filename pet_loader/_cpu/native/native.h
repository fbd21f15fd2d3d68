// What the parts of the extension share. dali_pipes/steps.py says what each step means, and the
// `opencv` executor is the reference for the arithmetic.
#pragma once

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Pixels are read as little-endian words."
#endif

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)

enum { LONGEST_SIDE = 1 << 20 };  // so that no sum of a few coordinates overflows

// These follow the enums of steps.py and tables.py.
enum { LINEAR, CUBIC, AREA, NEAREST, LANCZOS };
enum { WINDOW, WARP, RECOLOUR, RETOUCH, PASTE };
enum { AS_FLOAT32, AS_FLOAT16, AS_BFLOAT16, AS_UINT8, AS_RGBX };
enum { EXIF_UNREAD, EXIF_IGNORED, EXIF_APPLIED };

typedef struct {
    int x, y, width, height;
} Rect;

// 8-bit RGBX pixels. From any pixel on, 32 more may be read, but not written.
typedef struct {
    uint32_t *pixels;
    ptrdiff_t stride;  // in pixels
    int width, height;
} Picture;

// Where finished lines go: into a picture, or into the batch as `level * gain + offset`.
typedef struct {
    char *corner;
    ptrdiff_t pixel_bytes, line_bytes, plane_bytes;
    int type;
    bool bgr;
    float gain[3], offset[3];
} Sink;

// One line's levels: red, green and blue lie `pitch` floats apart.
typedef struct {
    float *red;
    ptrdiff_t pitch;
} Line;

typedef struct {
    int32_t kind, first_column, columns;
    int32_t filter, fill_rgb;
} Step;

typedef struct {
    const uint8_t *bytes;
    size_t length;
} Content;

// All that Python hands over. `module.c` has checked the lengths; values are checked as they are read.
typedef struct {
    const double *table;  // a row for each source: its width and height, and then each step's values
    int rows, columns;
    const Step *steps;
    int step_count;
    const char **paths;     // of each row, or NULL
    Content *contents;      // of each row's file, or empty if that has yet to be read
    const uint8_t *arrays;  // in place of files: RGB pictures of one size, end to end
    size_t array_bytes;     // of each
    const uint8_t *stencils;
    size_t stencil_bytes;
    int exif;
    int64_t max_pixels;
    bool reduced_decoding;
} Program;

// One sample in the making.
typedef struct {
    const Program *program;
    int first_row, end_row;
    bool *was_read;  // from `first_row` on
    jmp_buf refusal;
    struct Block *blocks;
    struct jpeg_decompress_struct *decoder;
} Job;

// job.c

// Gives up on the sample, which Python then makes with OpenCV.
_Noreturn void refuse(Job *job);
// Returns memory that lasts until `release`, with room to read four vectors beyond its end.
void *reserve(Job *job, size_t count, size_t size);
void release(Job *job);
// Returns a number of the table as an int, if it is one from `low` to `high`.
int whole(Job *job, double value, int low, int high);
Picture new_picture(Job *job, int width, int height);
Line new_line(Job *job, int width);
Picture part_of(Picture picture, Rect part);
Rect overlap(Rect a, Rect b);
Rect shifted(Rect rect, int x, int y);

// render.c

// Tells whether the sample with these rows was made. `sink` has room for `width` by `height`.
bool render_sample(const Program *program, int first_row, int end_row, Sink sink, int width, int height);

// decode.c

// Returns a part of a row's source, at 1 / 2^halvings of its size.
Picture read_source(Job *job, int row, Rect part, int halvings);
void close_decoder(Job *job);

// sink.c

Sink sink_of(Picture picture);
Sink moved(Sink sink, int x, int y);
// Writes `upper`, blended with a share of `lower`.
void put_line(const Sink *sink, int y, int width, Line upper, Line lower, float share);
void put_picture(Job *job, Sink sink, Picture picture);
void put_colour(Job *job, Sink sink, Rect rect, uint32_t rgb);
void put_zeros(Sink sink, Rect rect);
// Makes what this thread has written visible to the others.
void finish_writing(void);

// taps.c

// One axis of a resize, for a run of output pixels.
typedef struct {
    int input, scaled;
    int held_at, held;  // the input pixels at hand, whose border stands for the rest
    int first, count;   // in the scaled picture, once it is mirrored
    bool mirrored;
    int filter;
    bool as_opencv;        // or else as Pillow
    bool area_averages;    // OpenCV's area filter does that only if neither axis grows
    int cropped, halvings;  // the pixels at hand begin so far into a source that is halved so often
} Axis;

// Output pixel i is the sum over t < length[i] of weights[i * pitch + t] * input[start[i] + t].
typedef struct {
    int count, pitch, longest;
    int *start, *length;
    float *weights;
    int low, span;  // the input that is read; `start` counts from `low`
} Taps;

Taps make_taps(Job *job, Axis axis);

// resample.c

// With `clamps`, levels are clamped between the two passes, as Pillow does.
void resample(Job *job, Picture input, const Taps *across, const Taps *down, bool clamps, Sink sink);

// warp.c

// Fills `width` by `height` pixels. `matrix` leads from them to the input's.
void warp(Job *job, Picture input, const double matrix[6], const Step *step, Sink sink, int width, int height);

// colour.c

// Tells whether any of the ops needs the whole picture.
bool needs_whole_picture(const double *codes, int slots);
// Applies the ops to the `wanted` part of the picture. The rest may be spoilt.
void recolour(Job *job, Picture picture, Rect wanted, const double *codes, const double *values, int slots);

// paste.c

void mirror(Picture picture, bool across, bool down);
void blend(Picture canvas, Picture patch, float weight);
void paste_through(Picture canvas, Picture patch, const uint8_t *stencil, ptrdiff_t stride);
