/* The clocks, which are what CUDA examples use of Windows. */
#ifndef RHAI_CUDA_WINDOWS_H
#define RHAI_CUDA_WINDOWS_H
#include <time.h>

typedef unsigned DWORD;
typedef long long LONGLONG;
typedef struct { LONGLONG QuadPart; } LARGE_INTEGER;

static inline int QueryPerformanceFrequency(LARGE_INTEGER* ticks) { ticks->QuadPart = 1000000000; return 1; }

static inline int QueryPerformanceCounter(LARGE_INTEGER* ticks) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    ticks->QuadPart = now.tv_sec * 1000000000LL + now.tv_nsec;
    return 1;
}

static inline DWORD GetTickCount(void) {
    LARGE_INTEGER ticks;
    QueryPerformanceCounter(&ticks);
    return (DWORD)(ticks.QuadPart / 1000000);
}

static inline void Sleep(DWORD milliseconds) {
    struct timespec pause = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    nanosleep(&pause, 0);
}
#endif
