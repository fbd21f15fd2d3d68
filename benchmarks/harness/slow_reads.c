// Preloaded into a process, this delays each read that starts at the beginning of a data file,
// whether Python or a native library makes it. SLOW_READS_US gives the delay.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

long slow_reads_count;

static const char *const SUFFIXES[] = {".jpg", ".jpeg", ".png", ".bin", ".label"};

static int is_data(int fd) {
    char link[40], path[4096];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, sizeof path - 1);
    path[length < 0 ? 0 : length] = 0;
    const char *suffix = strrchr(path, '.');
    for (size_t i = 0; suffix && i < sizeof SUFFIXES / sizeof *SUFFIXES; i++)
        if (!strcasecmp(suffix, SUFFIXES[i])) return 1;
    return 0;
}

static void delay(int fd, off_t offset) {
    const char *microseconds = offset == 0 && fd >= 0 ? getenv("SLOW_READS_US") : NULL;
    if (microseconds && is_data(fd)) {
        __atomic_add_fetch(&slow_reads_count, 1, __ATOMIC_RELAXED);
        usleep(atol(microseconds));
    }
}

#define DELAYED(type, name, parameters, arguments, fd, offset) \
    type name parameters {                                     \
        static type(*next) parameters;                         \
        int error = errno;                                     \
        if (!next) next = dlsym(RTLD_NEXT, #name);             \
        delay(fd, offset);                                     \
        errno = error;                                         \
        return next arguments;                                 \
    }

DELAYED(ssize_t, read, (int fd, void *to, size_t n), (fd, to, n), fd, lseek(fd, 0, SEEK_CUR))
DELAYED(ssize_t, pread, (int fd, void *to, size_t n, off_t at), (fd, to, n, at), fd, at)
DELAYED(ssize_t, pread64, (int fd, void *to, size_t n, off64_t at), (fd, to, n, at), fd, at)
DELAYED(size_t, fread, (void *to, size_t size, size_t n, FILE *file), (to, size, n, file),
        fileno(file), ftello(file))
DELAYED(void *, mmap, (void *to, size_t n, int access, int flags, int fd, off_t at),
        (to, n, access, flags, fd, at), fd, at)
DELAYED(void *, mmap64, (void *to, size_t n, int access, int flags, int fd, off64_t at),
        (to, n, access, flags, fd, at), fd, at)
