/* This machine's two limits for the threads given: bytes read a second, and 8-bit multiply-adds. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512VNNI__)
#include <immintrin.h>
typedef __m512i vector;
#define MULTIPLY_ADD(sum, x) __asm__ volatile("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(x))
#elif defined(__AVXVNNI__)
#include <immintrin.h>
typedef __m256i vector;
#define MULTIPLY_ADD(sum, x) __asm__ volatile("%{vex%} vpdpbusd %1, %1, %0" : "+x"(sum) : "x"(x))
#elif defined(__AVX512BW__)
#include <immintrin.h>
typedef __m512i vector;
#define MULTIPLY_ADD(sum, x) \
    __asm__ volatile("vpmaddubsw %1, %1, %%zmm15; vpaddw %%zmm15, %0, %0" : "+v"(sum) : "v"(x) : "xmm15")
#elif defined(__AVX2__)
#include <immintrin.h>
typedef __m256i vector;
#define MULTIPLY_ADD(sum, x) \
    __asm__ volatile("vpmaddubsw %1, %1, %%ymm15; vpaddw %%ymm15, %0, %0" : "+x"(sum) : "x"(x) : "xmm15")
#else
#include <arm_neon.h>
typedef int32x4_t vector;
#define MULTIPLY_ADD(sum, x) __asm__ volatile("sdot %0.4s, %1.16b, %1.16b" : "+w"(sum) : "w"(x))
#endif

enum { BYTES = 512 << 20, ROUNDS = 30 * 1000 * 1000, SUMS = 12, MAX_THREADS = 512 };

static void *read_memory(void *memory) {
    vector sum = {0};
    for (vector *at = memory; at < (vector *)memory + BYTES / sizeof sum; at += 2) {
        __builtin_prefetch((char *)at + 32768, 0, 2); /* Into L2: fetching into L1 is slower. */
        sum ^= at[0] ^ at[1];
    }
    *(vector *)memory = sum;
    return NULL;
}

static void *multiply(void *memory) {
    vector x = *(vector *)memory, sums[SUMS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
#pragma GCC unroll 12
        for (int i = 0; i < SUMS; i++) MULTIPLY_ADD(sums[i], x);
    }
    return NULL;
}

static double best_seconds(void *(*work)(void *), void **memory, int threads) {
    double best = 1e9;
    for (int attempt = 0; attempt < 7; attempt++) {
        pthread_t ids[MAX_THREADS];
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int i = 0; i < threads; i++) pthread_create(&ids[i], NULL, work, memory[i]);
        for (int i = 0; i < threads; i++) pthread_join(ids[i], NULL);
        clock_gettime(CLOCK_MONOTONIC, &end);
        double seconds = end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) * 1e-9;
        if (seconds < best) best = seconds;
    }
    return best;
}

int main(int count, char **arguments) {
    int threads = count > 1 ? atoi(arguments[1]) : 1;
    void *memory[MAX_THREADS];
    for (int i = 0; i < threads; i++) memory[i] = memset(aligned_alloc(64, BYTES), 1, BYTES);
    printf("%g ", (double)threads * BYTES / best_seconds(read_memory, memory, threads));
    printf("%g\n", (double)threads * ROUNDS * SUMS * sizeof(vector) / best_seconds(multiply, memory, threads));
}
