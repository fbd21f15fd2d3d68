// The functions that Python calls. They check every length, and then let go of the GIL.
#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030b0000
#include <Python.h>
#include <string.h>

#include "native.h"

enum { MOST_STEPS = 512 };  // each is a few calls deep on the stack
enum { WAITING, BEGUN, MADE, REFUSED };

typedef struct {
    Py_buffer table, steps, starts, paths, arrays, stencils, out, progress;
    int columns, exif, reduced_decoding, first, end;
    PyObject *contents;  // a tuple of bytes, so nothing can change it while the GIL is released
    long long max_pixels;
    int height, width, type, channels_last, bgr;
    double mean[3], std[3];
} Call;

static bool holds(Py_buffer buffer, size_t item_bytes, size_t alignment) {
    return buffer.len % item_bytes == 0 && buffer.len / item_bytes <= INT32_MAX && (uintptr_t)buffer.buf % alignment == 0;
}

// Each function below returns what is wrong, or NULL.

static const char *read_table(const Call *call, Program *program) {
    if (call->columns < 2 || !holds(call->table, call->columns * sizeof(double), sizeof(double)) || !call->table.len) {
        return "table is no aligned array of whole rows";
    }
    if (!holds(call->steps, sizeof(Step), sizeof(int32_t)) || call->steps.len / sizeof(Step) > MOST_STEPS) {
        return "steps is no aligned array of few enough steps";
    }
    *program = (Program){
        .table = call->table.buf,
        .rows = call->table.len / (call->columns * sizeof(double)),
        .columns = call->columns,
        .steps = call->steps.buf,
        .step_count = call->steps.len / sizeof(Step),
        .stencils = call->stencils.buf,
        .stencil_bytes = call->stencils.len,
        .exif = call->exif,
        .max_pixels = call->max_pixels,
        .reduced_decoding = call->reduced_decoding,
    };
    for (int i = 0; i < program->step_count; i++) {
        const Step step = program->steps[i];
        if (step.kind < WINDOW || step.kind > PASTE) return "steps has an unknown kind";
        if (step.first_column < 0 || step.columns < 0 || step.columns > call->columns - step.first_column) {
            return "steps has columns that the table lacks";
        }
    }
    return NULL;
}

static const char *read_sources(const Call *call, Program *program) {
    if (call->arrays.len) {
        program->arrays = call->arrays.buf;
        program->array_bytes = call->arrays.len / program->rows;
        return NULL;
    }
    program->paths = PyMem_Calloc(program->rows, sizeof(char *));
    if (!program->paths) return "paths do not fit in memory";
    const char *path = call->paths.buf, *end = path + call->paths.len;
    for (int row = 0; row < program->rows; row++) {
        program->paths[row] = path;
        if (!(path = memchr(path, 0, end - path))) return "paths has too few entries";
        path++;
    }
    return path == end ? NULL : "paths has too many entries";
}

static const char *read_contents(const Call *call, Program *program) {
    const Py_ssize_t count = PyTuple_Size(call->contents);
    if (count && count != program->rows) return "contents has not one entry for each row";
    program->contents = PyMem_Calloc(program->rows, sizeof(Content));
    if (!program->contents) return "contents do not fit in memory";
    for (int row = 0; row < count; row++) {
        PyObject *content = PyTuple_GetItem(call->contents, row);
        if (!PyBytes_Check(content)) return "contents has an entry that is not bytes";
        program->contents[row] =
            (Content){(const uint8_t *)PyBytes_AsString(content), PyBytes_Size(content)};
    }
    return NULL;
}

static const char *read_samples(const Call *call, const Program *program) {
    const int32_t *starts = call->starts.buf;
    const Py_ssize_t samples = call->progress.len;
    if (!holds(call->starts, sizeof *starts, sizeof *starts) || call->starts.len / 4 != samples + 1) {
        return "starts is no aligned array with one entry more than progress";
    }
    if (call->first < 0 || call->first >= call->end || call->end > samples) return "the run is not in the batch";
    for (int sample = call->first; sample < call->end; sample++) {
        if (starts[sample] < 0 || starts[sample] >= starts[sample + 1] || starts[sample + 1] > program->rows) {
            return "starts has rows that the table lacks";
        }
    }
    return NULL;
}

static const char *read_batch(const Call *call, Sink *sink) {
    if (call->type < AS_FLOAT32 || call->type > AS_UINT8) return "the type is unknown";
    if (MIN(call->width, call->height) < 1 || MAX(call->width, call->height) > LONGEST_SIDE) {
        return "the batch has an impossible side";
    }
    const ptrdiff_t size = call->type == AS_FLOAT32 ? 4 : call->type == AS_UINT8 ? 1 : 2;
    const ptrdiff_t plane_bytes = size * call->width * call->height;
    if (!holds(call->out, 3 * plane_bytes, size) || call->out.len / (3 * plane_bytes) != call->progress.len) {
        return "out is not as long as the batch";
    }
    *sink = (Sink){
        .corner = call->out.buf,
        .pixel_bytes = call->channels_last ? 3 * size : size,
        .line_bytes = (call->channels_last ? 3 * size : size) * call->width,
        .plane_bytes = call->channels_last ? size : plane_bytes,
        .type = call->type,
        .bgr = call->bgr,
    };
    for (int c = 0; c < 3; c++) {
        sink->gain[c] = 1 / call->std[c];
        sink->offset[c] = -call->mean[c] / call->std[c];
    }
    return NULL;
}

static int run(const Call *call, const Program *program, Sink batch) {
    const int32_t *starts = call->starts.buf;
    volatile uint8_t *progress = call->progress.buf;
    int refused = 0;
    for (int sample = call->first; sample < call->end; sample++) {
        Sink sink = batch;
        sink.corner += call->out.len / call->progress.len * sample;
        progress[sample] = BEGUN;
        const bool is_made = render_sample(program, starts[sample], starts[sample + 1], sink, call->width, call->height);
        progress[sample] = is_made ? MADE : REFUSED;
        refused += !is_made;
    }
    return refused;
}

static PyObject *render(PyObject *module, PyObject *arguments) {
    Call c;
    if (!PyArg_ParseTuple(arguments, "(y*iy*y*y*y*y*iLpO!)(iiipp(ddd)(ddd))w*w*ii",
                          &c.table, &c.columns, &c.steps, &c.starts, &c.paths, &c.arrays, &c.stencils,
                          &c.exif, &c.max_pixels, &c.reduced_decoding, &PyTuple_Type, &c.contents,
                          &c.height, &c.width, &c.type, &c.channels_last, &c.bgr,
                          &c.mean[0], &c.mean[1], &c.mean[2], &c.std[0], &c.std[1], &c.std[2],
                          &c.out, &c.progress, &c.first, &c.end)) {
        return NULL;
    }
    Program program = {0};
    Sink batch = {0};
    const char *fault = read_table(&c, &program);
    if (!fault) fault = read_sources(&c, &program);
    if (!fault) fault = read_contents(&c, &program);
    if (!fault) fault = read_samples(&c, &program);
    if (!fault) fault = read_batch(&c, &batch);
    int refused = 0;
    if (!fault) {
        Py_BEGIN_ALLOW_THREADS
        refused = run(&c, &program, batch);
        Py_END_ALLOW_THREADS
    }
    PyMem_Free(program.paths);
    PyMem_Free(program.contents);
    Py_buffer *buffers[] = {&c.table, &c.steps, &c.starts, &c.paths, &c.arrays, &c.stencils, &c.out, &c.progress};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) PyBuffer_Release(buffers[i]);
    return fault ? PyErr_Format(PyExc_ValueError, "Cannot render: %s.", fault) : PyLong_FromLong(refused);
}

static PyObject *has_avx2(PyObject *module, PyObject *nothing) {
#ifdef __x86_64__
    return PyBool_FromLong(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
#else
    return PyBool_FromLong(0);
#endif
}

static PyObject *sources_hash(PyObject *module, PyObject *nothing) { return PyUnicode_FromString(SOURCES_HASH); }

static PyMethodDef FUNCTIONS[] = {
    {"render", render, METH_VARARGS,
     "render(tables, layout, out, progress, first, end): makes a run of samples, and returns how many it refused."},
    {"has_avx2", has_avx2, METH_NOARGS, "Tells whether this CPU can run the AVX2 build."},
    {"sources_hash", sources_hash, METH_NOARGS, "Returns the hash of the files that this was built from."},
    {NULL},
};

// `build.py` names each build.
PyMODINIT_FUNC INIT_FUNCTION(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = MODULE_NAME, .m_methods = FUNCTIONS};
    return PyModuleDef_Init(&definition);
}
