/* Finds the kernels that this CPU can run. This file is compiled without any optional
 * instructions. The build defines NUCLEO_WITH_* for the families that older compilers lack. */
#include <string.h>

#include "kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

enum { MAX_FAMILIES = 5 };

#if defined(__x86_64__)
#ifdef NUCLEO_EMULATE_X86 /* So that the tests can run every family on any CPU with AVX2. */
enum { EMULATED = true };
#else
enum { EMULATED = false };
#endif

static int list_vector_families(const kernel_family **families) {
    /* Every CPU with these two also has F16C, which some compilers cannot test for. */
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    int count = 0;
    const bool avx512 = __builtin_cpu_supports("avx512bw");
    if (EMULATED || (avx512 && __builtin_cpu_supports("avx512vnni"))) families[count++] = &avx512_kernels;
#ifdef NUCLEO_WITH_AVXVNNI
    unsigned features = 0, unused;
    __get_cpuid_count(7, 1, &features, &unused, &unused, &unused);
    if (EMULATED || features & bit_AVXVNNI) families[count++] = &avxvnni_kernels;
#endif
    if (EMULATED || avx512) families[count++] = &avx512bw_kernels;
    families[count++] = &avx2_kernels;
    return count;
}
#else
static int list_vector_families(const kernel_family **families) {
    int count = 0;
#if defined(__aarch64__) && defined(__linux__)
    if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return 0;
#ifdef NUCLEO_WITH_I8MM
    const unsigned long i8mm = 1 << 13; /* HWCAP2_I8MM, which older C libraries do not define. */
    if (getauxval(AT_HWCAP2) & i8mm) families[count++] = &i8mm_kernels;
#endif
    families[count++] = &neon_kernels;
#elif defined(__aarch64__) && defined(__APPLE__)
    families[count++] = &neon_kernels;
#else
    (void)families;
#endif
    return count;
}
#endif

static int list_families(const kernel_family **families) {
    int count = list_vector_families(families);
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
