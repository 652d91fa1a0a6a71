/* Runs the thread pool, and whole models on it, for ThreadSanitizer to watch. */
#include <sched.h>
#include <stdatomic.h>
#include <time.h>

#include "kernels.h"
#include "random_models.h"
#include "thread_pool.h"

enum { THREADS = 4, JOBS = 60, TASKS = 23 };

/* Threads share the same data with every family, and this one compiles in a moment. */
const kernel_family *find_kernels(const char *name) {
    (void)name;
    return &reference_kernels;
}

static int inputs[TASKS], outputs[TASKS], tasks_by_thread[THREADS];
static atomic_int started;

/* Waits until every thread has a task, since on a busy machine one thread would take them all. The
 * counter is relaxed, so that it adds no ordering that could hide a race. */
static void double_input(const void *job, int task, int thread) {
    (void)job;
    atomic_fetch_add_explicit(&started, 1, memory_order_relaxed);
    while (atomic_load_explicit(&started, memory_order_relaxed) < THREADS) sched_yield();
    outputs[task] = 2 * inputs[task];
    tasks_by_thread[thread]++;
}

static bool run_jobs(void) {
    thread_pool *pool = pool_start(THREADS);
    bool right = true;
    for (int job = 0; job < JOBS; job++) {
        for (int task = 0; task < TASKS; task++) inputs[task] = job + task;
        atomic_store_explicit(&started, 0, memory_order_relaxed);
        pool_run(pool, double_input, NULL, TASKS);
        for (int task = 0; task < TASKS; task++) right &= outputs[task] == 2 * (job + task);
        /* Let the threads fall asleep before some of the jobs. */
        if (job % 4 == 0) nanosleep(&(struct timespec){.tv_nsec = 500 * 1000}, NULL);
    }
    pool_stop(pool);
    int total = 0;
    for (int thread = 0; thread < THREADS; thread++) total += tasks_by_thread[thread];
    return right && total == JOBS * TASKS;
}

int main(void) {
    if (!run_jobs()) return 1;
    const nucleo_model model = random_model(NUCLEO_Q8_0);
    read_text(&model, NUCLEO_KV_F16, "reference", THREADS, 11);
    const nucleo_model hybrid = random_hybrid();
    read_text(&hybrid, NUCLEO_KV_Q8_0, "reference", THREADS, 11);
    const nucleo_encoder_model encoder = random_encoder();
    encode_texts(&encoder, "reference", THREADS, random_floats(TEXT_VALUES, 0, 1), TEXTS);
    free_all();
    return 0;
}
