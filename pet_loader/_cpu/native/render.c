// Runs a sample's steps from the last one back. Each asks the one before it for just the rectangle
// that it reads, so no pixel is decoded, resampled or coloured unless it shows.
#include <math.h>
#include <string.h>

#include "native.h"

// The columns of each kind of step, as `tables.py` lays them out.
typedef struct {
    double output[2], input[2], held_at[2], held[2], scaled[2], mirrored[2], origin[2], opencv_filter;
} WindowRow;

typedef struct {
    double output[2], matrix[6];
} WarpRow;

typedef struct {
    double code, left, top, right, bottom;
} RetouchRow;

typedef struct {
    double rows_back, x, y, weight, stencil_at;
} PasteRow;

enum { BLACK_OUT = 5 };
enum { COLUMNS_PER_SLOT = 4 };  // a Recolour has all its codes, and then three values for each

// Reduced decoding leaves at least this much shrinking to the resize's own filter.
static const double LEAST_SHRINK = 1.5;

// A row's picture after its first `steps` steps, the last of which changes it.
typedef struct {
    int row, steps;
    const Step *step;  // NULL for the source
    const double *values;
} Stage;

static Picture fetch(Job *job, Stage stage, Rect need);
static void paint(Job *job, Stage stage, Rect need, Sink sink);

static const double *values_of(const Job *job, int row, const Step *step) {
    return job->program->table + (size_t)row * job->program->columns + (step ? step->first_column : 0);
}

static bool is_pasted_on(const Job *job, const Step *step, int patch, int row) {
    return ((const PasteRow *)values_of(job, patch, step))->rows_back == patch - row;
}

static bool changes(Job *job, const Step *step, int row) {
    static const int COLUMNS[] = {
        [WINDOW] = sizeof(WindowRow) / sizeof(double),   [WARP] = sizeof(WarpRow) / sizeof(double),
        [RETOUCH] = sizeof(RetouchRow) / sizeof(double), [PASTE] = sizeof(PasteRow) / sizeof(double),
    };
    const double *values = values_of(job, row, step);
    if (step->kind == RECOLOUR) {
        for (int slot = 0; slot < step->columns / COLUMNS_PER_SLOT; slot++) {
            if (values[slot] != 0) return true;
        }
        return false;
    }
    if (step->columns != COLUMNS[step->kind]) refuse(job);
    for (int patch = row + 1; step->kind == PASTE && patch < job->end_row; patch++) {
        if (is_pasted_on(job, step, patch, row)) return true;
    }
    return step->kind != PASTE && values[0] != 0;
}

static Stage stage_after(Job *job, int row, int steps) {
    while (steps && !changes(job, &job->program->steps[steps - 1], row)) steps--;
    const Step *step = steps ? &job->program->steps[steps - 1] : NULL;
    return (Stage){row, steps, step, values_of(job, row, step)};
}

static Stage before(Job *job, Stage stage) { return stage_after(job, stage.row, stage.steps - 1); }

static bool is_a(Stage stage, int kind) { return stage.step && stage.step->kind == kind; }

static int side(Job *job, double value) { return whole(job, value, 1, LONGEST_SIDE); }
static int coordinate(Job *job, double value) { return whole(job, value, -LONGEST_SIDE, LONGEST_SIDE); }

static Rect bounds(Job *job, Stage stage) {
    while (stage.step && !is_a(stage, WINDOW) && !is_a(stage, WARP)) stage = before(job, stage);
    return (Rect){0, 0, side(job, stage.values[0]), side(job, stage.values[1])};
}

static bool lies_in(Rect part, Rect all) {
    const Rect shared = overlap(part, all);
    return shared.width && shared.width == part.width && shared.height == part.height;
}

// Windows

typedef struct {
    Axis x, y;
    Rect shown;  // the part of what is needed that the picture covers, in the output
    bool resizes;
} Window;

static Axis axis_of(Job *job, Stage stage, int i, int first, int count) {
    const WindowRow *row = (const WindowRow *)stage.values;
    const bool as_opencv = row->opencv_filter >= 0;
    return (Axis){
        .input = side(job, row->input[i]),
        .scaled = side(job, row->scaled[i]),
        .held_at = coordinate(job, row->held_at[i]),
        .held = side(job, row->held[i]),
        .first = first + coordinate(job, row->origin[i]),
        .count = count,
        .mirrored = row->mirrored[i] != 0,
        .filter = whole(job, as_opencv ? row->opencv_filter : stage.step->filter, LINEAR, LANCZOS),
        .as_opencv = as_opencv,
        .area_averages = row->input[0] >= row->scaled[0] && row->input[1] >= row->scaled[1],
    };
}

static Window window_of(Job *job, Stage stage, Rect need) {
    const Axis x = axis_of(job, stage, 0, 0, 0), y = axis_of(job, stage, 1, 0, 0);
    const Rect input = bounds(job, before(job, stage));
    if (input.width != x.held || input.height != y.held) refuse(job);
    const Rect shown = overlap(need, (Rect){-x.first, -y.first, x.scaled, y.scaled});
    return (Window){
        .x = axis_of(job, stage, 0, shown.x, shown.width),
        .y = axis_of(job, stage, 1, shown.y, shown.height),
        .shown = shown,
        .resizes = x.scaled != x.input || y.scaled != y.input || x.held != x.input || y.held != y.input,
    };
}

static bool just_cuts(const Window *window, Rect need) { return !window->resizes && lies_in(need, window->shown); }

static int start_in_input(const Axis *axis) {
    return axis->mirrored ? axis->scaled - axis->first - axis->count : axis->first;
}

static Rect in_input(const Window *window) {
    return (Rect){start_in_input(&window->x), start_in_input(&window->y), window->x.count, window->y.count};
}

static Picture fetch_cut(Job *job, Stage stage, const Window *window) {
    const Picture picture = fetch(job, before(job, stage), in_input(window));
    mirror(picture, window->x.mirrored, window->y.mirrored);
    return picture;
}

// Lets the decoder do a part of the shrinking, if only crops lie between it and the window.
static void reduce(Job *job, Stage input, Window *window) {
    if (!job->program->reduced_decoding || !job->program->paths || window->x.as_opencv) return;
    Rect crop = bounds(job, input);
    for (; is_a(input, WINDOW); input = before(job, input)) {
        const Window earlier = window_of(job, input, crop);
        if (!just_cuts(&earlier, crop) || earlier.x.mirrored || earlier.y.mirrored) return;
        crop = in_input(&earlier);
    }
    if (input.step) return;
    const double shrink = MIN((double)window->x.input / window->x.scaled, (double)window->y.input / window->y.scaled);
    int halvings = 0;
    while (halvings < 3 && shrink / (2 << halvings) >= LEAST_SHRINK) halvings++;
    if (!halvings) return;
    window->x.halvings = window->y.halvings = halvings;
    window->x.cropped = crop.x;
    window->y.cropped = crop.y;
}

static void paint_resized(Job *job, Stage stage, Window window, Sink sink) {
    const int filter = window.x.filter;
    // Where a centre falls between two pixels, only Pillow's own sums say which one it takes.
    if (!window.x.as_opencv && (filter == NEAREST || filter == AREA)) refuse(job);
    const Stage input = before(job, stage);
    reduce(job, input, &window);
    const Taps across = make_taps(job, window.x), down = make_taps(job, window.y);
    const Rect read = {across.low, down.low, across.span, down.span};
    const int halvings = window.x.halvings;
    const Picture picture = halvings ? read_source(job, stage.row, read, halvings) : fetch(job, input, read);
    resample(job, picture, &across, &down, !window.x.as_opencv && filter != LINEAR, sink);
}

static void paint_window(Job *job, Stage stage, Rect need, Sink sink) {
    const Window window = window_of(job, stage, need);
    const Rect shown = window.shown.width ? shifted(window.shown, -need.x, -need.y) : (Rect){0};
    const int right = shown.x + shown.width, bottom = shown.y + shown.height;
    const Rect margins[] = {
        {0, 0, need.width, shown.y},
        {0, shown.y, shown.x, shown.height},
        {right, shown.y, need.width - right, shown.height},
        {0, bottom, need.width, need.height - bottom},
    };
    for (int i = 0; i < 4; i++) put_colour(job, sink, margins[i], stage.step->fill_rgb);
    if (!shown.width) return;
    sink = moved(sink, shown.x, shown.y);
    if (window.resizes) paint_resized(job, stage, window, sink);
    else if (window.x.mirrored || window.y.mirrored) put_picture(job, sink, fetch_cut(job, stage, &window));
    else paint(job, before(job, stage), in_input(&window), sink);
}

// Warps

static void paint_warp(Job *job, Stage stage, Rect need, Sink sink) {
    const double *m = ((const WarpRow *)stage.values)->matrix, determinant = m[0] * m[4] - m[1] * m[3];
    const Stage input = before(job, stage);
    const Rect all = bounds(job, input);
    const bool is_identity = m[0] == 1 && m[1] == 0 && m[2] == 0 && m[3] == 0 && m[4] == 1 && m[5] == 0;
    if (is_identity && lies_in(need, all)) {
        paint(job, input, need, sink);
        return;
    }
    const int filter = stage.step->filter;
    if (filter != LINEAR && filter != CUBIC && filter != NEAREST) refuse(job);

    double back[6] = {m[4] / determinant, -m[1] / determinant, 0, -m[3] / determinant, m[0] / determinant, 0};
    int low[2], high[2];
    for (int i = 0; i < 2; i++) {
        double *line = back + 3 * i;
        line[2] = line[0] * (need.x - m[2]) + line[1] * (need.y - m[5]);
        const double across = line[0] * need.width, down = line[1] * need.height;
        if (!(fabs(line[2]) + fabs(across) + fabs(down) < LONGEST_SIDE)) refuse(job);
        low[i] = (int)floor(line[2] + MIN(across, 0) + MIN(down, 0)) - 2;
        high[i] = (int)floor(line[2] + MAX(across, 0) + MAX(down, 0)) + 4;
    }
    const Rect read = overlap(all, (Rect){low[0], low[1], high[0] - low[0], high[1] - low[1]});
    if (!read.width) {
        put_colour(job, sink, (Rect){0, 0, need.width, need.height}, stage.step->fill_rgb);
        return;
    }
    // An even shift, so that the nearest filter rounds its ties as it would in the whole picture.
    const Rect even = {read.x & ~1, read.y & ~1, read.width + (read.x & 1), read.height + (read.y & 1)};
    back[2] -= even.x;
    back[5] -= even.y;
    warp(job, fetch(job, input, even), back, stage.step, sink, need.width, need.height);
}

// Steps that change a picture in place

static Picture fetch_recoloured(Job *job, Stage stage, Rect need) {
    const int slots = stage.step->columns / COLUMNS_PER_SLOT;
    const Rect read = needs_whole_picture(stage.values, slots) ? bounds(job, stage) : need;
    const Picture picture = fetch(job, before(job, stage), read);
    const Rect wanted = shifted(need, -read.x, -read.y);
    recolour(job, picture, wanted, stage.values, stage.values + slots, slots);
    return part_of(picture, wanted);
}

static Picture fetch_retouched(Job *job, Stage stage, Rect need) {
    const RetouchRow *row = (const RetouchRow *)stage.values;
    if (row->code != BLACK_OUT) refuse(job);
    const int left = whole(job, row->left, 0, LONGEST_SIDE), right = whole(job, row->right, 0, LONGEST_SIDE);
    const int top = whole(job, row->top, 0, LONGEST_SIDE), bottom = whole(job, row->bottom, 0, LONGEST_SIDE);
    const Picture picture = fetch(job, before(job, stage), need);
    const Rect black = overlap(need, (Rect){left, top, right - left, bottom - top});
    put_colour(job, sink_of(picture), shifted(black, -need.x, -need.y), 0);
    return picture;
}

static Picture fetch_pasted(Job *job, Stage stage, Rect need) {
    const Picture canvas = fetch(job, before(job, stage), need);
    for (int other = stage.row + 1; other < job->end_row; other++) {
        if (!is_pasted_on(job, stage.step, other, stage.row)) continue;
        const PasteRow *row = (const PasteRow *)values_of(job, other, stage.step);
        const Stage patch = stage_after(job, other, stage.steps - 1);
        const Rect place = shifted(bounds(job, patch), coordinate(job, row->x), coordinate(job, row->y));
        const Rect shown = overlap(need, place), part = shifted(shown, -place.x, -place.y);
        if (!shown.width) continue;
        const Picture covered = part_of(canvas, shifted(shown, -need.x, -need.y));
        if (row->stencil_at >= 0) {
            if (!(row->stencil_at + (double)place.width * place.height <= job->program->stencil_bytes)) refuse(job);
            const size_t at = (size_t)row->stencil_at + (size_t)part.y * place.width + part.x;
            paste_through(covered, fetch(job, patch, part), job->program->stencils + at, place.width);
        } else if (row->weight == 1) {
            paint(job, patch, part, sink_of(covered));
        } else {
            blend(covered, fetch(job, patch, part), CLAMP(row->weight, 0, 1));
        }
    }
    return canvas;
}

// Returns a rectangle of the stage's picture, which the caller may change.
static Picture fetch(Job *job, Stage stage, Rect need) {
    if (!lies_in(need, bounds(job, stage))) refuse(job);
    if (!stage.step) return read_source(job, stage.row, need, 0);
    if (is_a(stage, RECOLOUR)) return fetch_recoloured(job, stage, need);
    if (is_a(stage, RETOUCH)) return fetch_retouched(job, stage, need);
    if (is_a(stage, PASTE)) return fetch_pasted(job, stage, need);
    if (is_a(stage, WINDOW)) {
        const Window window = window_of(job, stage, need);
        if (just_cuts(&window, need)) return fetch_cut(job, stage, &window);
    }
    const Picture picture = new_picture(job, need.width, need.height);
    paint(job, stage, need, sink_of(picture));
    return picture;
}

// Writes a rectangle of the stage's picture to the sink's corner.
static void paint(Job *job, Stage stage, Rect need, Sink sink) {
    if (!lies_in(need, bounds(job, stage))) refuse(job);
    if (is_a(stage, WINDOW)) paint_window(job, stage, need, sink);
    else if (is_a(stage, WARP)) paint_warp(job, stage, need, sink);
    else put_picture(job, sink, fetch(job, stage, need));
}

static void render(Job *job, Sink sink, int width, int height) {
    const int rows = job->end_row - job->first_row;
    job->was_read = memset(reserve(job, rows, sizeof(bool)), 0, rows * sizeof(bool));
    const Stage last = stage_after(job, job->first_row, job->program->step_count);
    const Rect all = bounds(job, last);
    if (all.width > width || all.height > height) refuse(job);
    paint(job, last, all, sink);
    put_zeros(sink, (Rect){all.width, 0, width - all.width, all.height});
    put_zeros(sink, (Rect){0, all.height, width, height - all.height});
    // A bad file counts on every back end alike, even where nothing of it shows.
    for (int i = 0; i < rows; i++) {
        if (!job->was_read[i]) read_source(job, job->first_row + i, (Rect){0, 0, 1, 1}, 0);
    }
}

// The job is its caller's, since `longjmp` may spoil the variables of the function that it enters.
__attribute__((noinline)) static bool attempt(Job *job, Sink sink, int width, int height) {
    if (setjmp(job->refusal)) return false;
    render(job, sink, width, height);
    return true;
}

bool render_sample(const Program *program, int first_row, int end_row, Sink sink, int width, int height) {
    Job job = {.program = program, .first_row = first_row, .end_row = end_row};
    const bool is_made = attempt(&job, sink, width, height);
    finish_writing();
    release(&job);
    return is_made;
}
