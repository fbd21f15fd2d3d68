// Reads a part of a source. Any file of which `_io/images.py` might have something to say is refused.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <jpeglib.h>

#include "native.h"

#ifndef LIBJPEG_TURBO_VERSION_NUMBER
#error "This jpeglib.h is not that of libjpeg-turbo 2 or newer."
#endif

enum {
    HEAD_BYTES = 1024,  // as in dali_pipes/program.py
    CHROMA_REACH = 2,   // a pixel's colour is upsampled from the columns beside it
    LINES_AT_ONCE = 16,
};

static Content read_file(Job *job, const char *path) {
    // Look before opening, which on a pipe would take its writer from the reader that follows.
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode)) refuse(job);
    uint8_t *bytes = reserve(job, status.st_size, 1);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) refuse(job);
    const ssize_t length = read(file, bytes, status.st_size + 1);  // one more shows that it has grown
    close(file);
    if (length != status.st_size) refuse(job);
    return (Content){bytes, length};
}

// Tells whether these bytes may hold an EXIF or XMP orientation other than upright.
static bool may_be_turned(Content head) {
    const uint8_t *end = head.bytes + head.length;
    for (const uint8_t *at = head.bytes; (at = memchr(at, 0x12, end - at)); at++) {
        // An entry has the tag 0x0112, a type up to 13, a count and a value, in either byte order.
        if (end - at < 10) break;
        const bool is_little = at[1] == 1 && at[2] >= 1 && at[2] <= 13 && at[3] == 0;
        if (is_little && (at[2] != 3 || at[4] != 1 || at[8] > 1)) return true;
        const bool is_big = at > head.bytes && at[-1] == 1 && at[1] == 0 && at[2] >= 1 && at[2] <= 13;
        if (is_big && (at[2] != 3 || at[6] != 1 || at[8] > 1)) return true;
    }
    for (const uint8_t *at = head.bytes; (at = memmem(at, end - at, "tiff:Orientation", 16)); at++) {
        for (const uint8_t *value = at + 17; value < end && value <= at + 18; value++) {
            if (*value >= '2' && *value <= '8') return true;
        }
    }
    return false;
}

static bool is_cut(Content file, size_t scan_start) {
    if (!memcmp(file.bytes + file.length - 2, "\xff\xd9", 2)) return false;
    return !memmem(file.bytes + scan_start, file.length - scan_start, "\xff\xd9", 2);
}

static void on_error(j_common_ptr decoder) { refuse(decoder->client_data); }

static void on_message(j_common_ptr decoder, int level) {
    const bool is_warning = level < 0;
    if (is_warning) on_error(decoder);
}

void close_decoder(Job *job) {
    if (job->decoder) jpeg_destroy_decompress(job->decoder);
    job->decoder = NULL;
}

static j_decompress_ptr open_decoder(Job *job, Content file, int width, int height) {
    const Program *program = job->program;
    j_decompress_ptr decoder = memset(reserve(job, 1, sizeof *decoder), 0, sizeof *decoder);
    decoder->err = jpeg_std_error(reserve(job, 1, sizeof *decoder->err));
    decoder->err->error_exit = on_error;
    decoder->err->emit_message = on_message;
    decoder->client_data = job;
    job->decoder = decoder;
    jpeg_create_decompress(decoder);
    jpeg_mem_src(decoder, file.bytes, file.length);
    jpeg_read_header(decoder, TRUE);

    if (decoder->image_width != (unsigned)width || decoder->image_height != (unsigned)height) refuse(job);
    const bool is_grey_or_rgb = decoder->num_components == 1 || decoder->num_components == 3;
    if (!is_grey_or_rgb || decoder->data_precision != 8 || decoder->arith_code) refuse(job);
    const size_t scan_start = file.length - decoder->src->bytes_in_buffer;
    if (is_cut(file, scan_start)) refuse(job);
    const size_t searched = program->exif == EXIF_APPLIED ? MAX(scan_start, HEAD_BYTES) : HEAD_BYTES;
    const Content head = {file.bytes, MIN(searched + 2, file.length)};
    if (program->exif != EXIF_UNREAD && may_be_turned(head)) refuse(job);
    return decoder;
}

static Picture decode(Job *job, j_decompress_ptr decoder, Rect part, int halvings) {
    decoder->out_color_space = JCS_EXT_RGBX;
    decoder->scale_num = 1;
    decoder->scale_denom = 1 << halvings;
    jpeg_start_decompress(decoder);
    const int width = decoder->output_width, height = decoder->output_height;
    if (part.x + part.width > width || part.y + part.height > height) refuse(job);

    // Under 8 columns, libjpeg would upsample colours in a plainer way than in the whole picture.
    JDIMENSION left = MAX(MIN(part.x - CHROMA_REACH, width - 8), 0);
    JDIMENSION columns = MIN(MAX(part.x + part.width + CHROMA_REACH, (int)left + 8), width) - left;
    jpeg_crop_scanline(decoder, &left, &columns);  // it widens them to whole blocks
    if (part.y && jpeg_skip_scanlines(decoder, part.y) != (unsigned)part.y) refuse(job);

    const Picture decoded = new_picture(job, decoder->output_width, part.height);
    for (int y = 0; y < part.height;) {
        JSAMPROW lines[LINES_AT_ONCE];
        const int wanted = MIN(LINES_AT_ONCE, part.height - y);
        for (int i = 0; i < wanted; i++) lines[i] = (JSAMPROW)(decoded.pixels + (y + i) * decoded.stride);
        const int count = jpeg_read_scanlines(decoder, lines, wanted);
        if (!count) refuse(job);
        y += count;
    }
    close_decoder(job);
    return part_of(decoded, shifted(part, -(int)left, -part.y));
}

static Picture from_array(Job *job, const uint8_t *rgb, int width, Rect part) {
    const Picture picture = new_picture(job, part.width, part.height);
    for (int y = 0; y < part.height; y++) {
        const uint8_t *from = rgb + 3 * ((size_t)(part.y + y) * width + part.x);
        uint32_t *to = picture.pixels + y * picture.stride;
        for (int x = 0; x < part.width; x++, from += 3) to[x] = from[0] | from[1] << 8 | from[2] << 16;
    }
    return picture;
}

Picture read_source(Job *job, int row, Rect part, int halvings) {
    const Program *program = job->program;
    const double *size = program->table + (size_t)row * program->columns;
    const int width = whole(job, size[0], 1, LONGEST_SIDE), height = whole(job, size[1], 1, LONGEST_SIDE);
    job->was_read[row - job->first_row] = true;
    if (program->arrays) {
        if (3 * (size_t)width * height != program->array_bytes) refuse(job);
        return from_array(job, program->arrays + row * program->array_bytes, width, part);
    }
    if ((int64_t)width * height > program->max_pixels) refuse(job);
    const Content given = program->contents[row];
    const Content file = given.length ? given : read_file(job, program->paths[row]);
    return decode(job, open_decoder(job, file, width, height), part, halvings);
}
