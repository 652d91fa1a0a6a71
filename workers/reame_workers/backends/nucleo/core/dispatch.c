/* Finds the kernels that this CPU can run. This file is compiled without any optional
 * instructions. */
#include <string.h>

#include "kernels.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

enum { MAX_FAMILIES = 3 };

static int list_families(const kernel_family **families) {
    int count = 0;
#if defined(__x86_64__)
    /* Every CPU with these two also has F16C, which some compilers cannot test for. */
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni");
#ifdef NUCLEO_EMULATE_AVX512
    avx512 = avx2;
#endif
    if (avx512) families[count++] = &avx512_kernels;
    if (avx2) families[count++] = &avx2_kernels;
#elif defined(__aarch64__) && defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) families[count++] = &neon_kernels;
#elif defined(__aarch64__) && defined(__APPLE__)
    families[count++] = &neon_kernels;
#endif
    families[count++] = &reference_kernels;
    return count;
}

const char *nucleo_kernels(int32_t index) {
    const kernel_family *families[MAX_FAMILIES];
    return index >= 0 && index < list_families(families) ? families[index]->name : NULL;
}

const kernel_family *find_kernels(const char *name) {
    const kernel_family *families[MAX_FAMILIES];
    for (int count = list_families(families); count--;)
        if (strcmp(families[count]->name, name) == 0) return families[count];
    return NULL;
}
