// A sample's memory, its way out, and rectangles.
#include <stdlib.h>
#include <string.h>

#include "native.h"

enum { ALIGNMENT = 64, READ_AHEAD = 128 };

static const size_t LARGEST_BLOCK = (size_t)1 << 30;

struct Block {
    struct Block *next;
};

void refuse(Job *job) { longjmp(job->refusal, 1); }

void *reserve(Job *job, size_t count, size_t size) {
    if (size && count > LARGEST_BLOCK / size) refuse(job);
    struct Block *block = malloc(sizeof *block + ALIGNMENT + count * size + READ_AHEAD);
    if (!block) refuse(job);
    block->next = job->blocks;
    job->blocks = block;
    char *memory = (char *)(block + 1);
    return memory + ALIGNMENT - (uintptr_t)memory % ALIGNMENT;
}

void release(Job *job) {
    close_decoder(job);
    while (job->blocks) {
        struct Block *block = job->blocks;
        job->blocks = block->next;
        free(block);
    }
}

int whole(Job *job, double value, int low, int high) {
    if (!(value >= low && value <= high) || value != (int)value) refuse(job);
    return (int)value;
}

Picture new_picture(Job *job, int width, int height) {
    return (Picture){reserve(job, height, 4 * (size_t)width), width, width, height};
}

Line new_line(Job *job, int width) {
    const ptrdiff_t pitch = (width + 15) / 16 * 16;
    return (Line){memset(reserve(job, pitch, 3 * sizeof(float)), 0, pitch * 3 * sizeof(float)), pitch};
}

Picture part_of(Picture picture, Rect part) {
    return (Picture){picture.pixels + part.y * picture.stride + part.x, picture.stride, part.width, part.height};
}

// Where there is none, all of the result is 0.
Rect overlap(Rect a, Rect b) {
    const int left = MAX(a.x, b.x), right = MIN(a.x + a.width, b.x + b.width);
    const int top = MAX(a.y, b.y), bottom = MIN(a.y + a.height, b.y + b.height);
    return left < right && top < bottom ? (Rect){left, top, right - left, bottom - top} : (Rect){0};
}

Rect shifted(Rect rect, int x, int y) { return (Rect){rect.x + x, rect.y + y, rect.width, rect.height}; }
