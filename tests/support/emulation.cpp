// Stands before the CUDA sources, so that the host's compiler can build and run them.
//
// They are built with AddressSanitizer's instrumentation, which calls the functions below for every
// load and store. These check it against the exact arrays of the launch, and its alignment as a GPU
// does. The sanitizer's own run-time library would have to be preloaded into Python.

#include <math.h>
#include <setjmp.h>
#include <stdint.h>

#include <string>
#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define UNCHECKED __attribute__((no_sanitize("address", "kernel-address")))

enum Outcome { DONE, ILLEGAL_ADDRESS, MISALIGNED_ADDRESS };

struct Extent { uintptr_t start, end; };

static struct { unsigned x; } blockIdx, blockDim, threadIdx;
static inline void atomicAdd(unsigned long long* sum, unsigned long long value) { *sum += value; }
static const Extent* arrays;  // in order; null while nothing is checked
static int array_count;
static uintptr_t stack_top;
static jmp_buf leave;
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];  // this library

UNCHECKED static inline void check(uintptr_t at, uintptr_t size, uintptr_t alignment) {
    const bool is_local = at < stack_top && at >= (uintptr_t)__builtin_frame_address(0);
    const bool is_static = at >= (uintptr_t)__ehdr_start && at < (uintptr_t)_end;
    if (!arrays || is_local || is_static) return;
    int low = 0, high = array_count;
    while (high - low > 1) {
        const int middle = (low + high) / 2;
        (arrays[middle].start <= at ? low : high) = middle;
    }
    const bool inside = array_count && at >= arrays[low].start && at + size <= arrays[low].end;
    if (!inside) longjmp(leave, ILLEGAL_ADDRESS);
    if (at % alignment) longjmp(leave, MISALIGNED_ADDRESS);
}

#define HOOK extern "C" __attribute__((visibility("hidden"))) UNCHECKED void
#define HOOKS(access)                                                            \
    HOOK __asan_##access##1_noabort(void* at) { check((uintptr_t)at, 1, 1); }    \
    HOOK __asan_##access##2_noabort(void* at) { check((uintptr_t)at, 2, 2); }    \
    HOOK __asan_##access##4_noabort(void* at) { check((uintptr_t)at, 4, 4); }    \
    HOOK __asan_##access##8_noabort(void* at) { check((uintptr_t)at, 8, 8); }    \
    HOOK __asan_##access##16_noabort(void* at) { check((uintptr_t)at, 16, 8); }  \
    HOOK __asan_##access##N_noabort(void* at, long size) { check((uintptr_t)at, size, 1); }
HOOKS(load)
HOOKS(store)
HOOK __asan_handle_no_return() {}

template <class T> std::string type_code() {
    const char* kind = std::is_pointer_v<T> ? "u" : std::is_floating_point_v<T> ? "f" : "i";
    return kind + std::to_string(sizeof(T));
}

template <class... T> bool takes(void (*)(T...), const char* types) {
    return (type_code<T>() + ...) == types;
}

// Takes its arguments as cuLaunchKernel does.
template <class... T, size_t... I>
UNCHECKED int run(void (*kernel)(T...), std::index_sequence<I...>, unsigned blocks, unsigned threads,
                  void** arguments, const Extent* extents, int count) {
    arrays = extents, array_count = count, blockDim.x = threads;
    stack_top = (uintptr_t)__builtin_frame_address(0);
    const int outcome = setjmp(leave);
    if (outcome == DONE)
        for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
            for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x)
                kernel(*static_cast<T*>(arguments[I])...);
    arrays = nullptr;
    return outcome;
}

template <class... T> std::index_sequence_for<T...> positions(void (*)(T...)) { return {}; }

#define EXPORT(name)                                                                       \
    extern "C" bool takes_##name(const char* types) { return takes(name, types); }        \
    extern "C" int run_##name(int blocks, int threads, void** arguments, Extent* extents, \
                              int count) {                                                 \
        return run(name, positions(name), blocks, threads, arguments, extents, count);     \
    }
