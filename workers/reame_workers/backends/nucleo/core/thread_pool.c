/* Each thread first runs its own range of consecutive tasks, so that it reads one stream of
 * weights, and then steals from the other ranges. A job ends when its tasks have ended, with no
 * barrier for the threads. A thread that the host has descheduled therefore delays the job only if
 * it is in the middle of a task. */
#include "thread_pool.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Threads spin long enough to cover the gaps within a step, since waking from sleep takes tens of
 * microseconds. On shared vCPUs, spinning longer would take time from the thread being waited
 * for. */
enum { SPIN_NS = 100 * 1000, CACHE_LINE_PAIR = 128 };

typedef struct {
    alignas(CACHE_LINE_PAIR) atomic_int left;
    int end;
    thread_pool *pool;
    pthread_t thread;
} worker;

/* A counter that threads wait on, first by spinning and then by sleeping. */
typedef struct {
    alignas(CACHE_LINE_PAIR) atomic_uint value;
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} event_count;

struct thread_pool {
    event_count jobs_posted, jobs_ended;
    alignas(CACHE_LINE_PAIR) atomic_int unfinished;
    /* A thread reads these, and each range's `end`, only after claiming a task. They are written
     * only between jobs, so they need not be atomic. */
    task_function *function;
    const void *job;
    atomic_bool stopping;
    int size, started;
    worker workers[];
};

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void event_advance(event_count *event) {
    atomic_fetch_add(&event->value, 1);
    if (atomic_load(&event->sleepers)) {
        pthread_mutex_lock(&event->lock);
        pthread_mutex_unlock(&event->lock);
        pthread_cond_broadcast(&event->changed);
    }
}

static void event_wait(event_count *event, unsigned seen) {
    for (long long until = now_ns() + SPIN_NS; now_ns() < until; relax())
        if (atomic_load(&event->value) != seen) return;
    pthread_mutex_lock(&event->lock);
    atomic_fetch_add(&event->sleepers, 1);
    while (atomic_load(&event->value) == seen) pthread_cond_wait(&event->changed, &event->lock);
    atomic_fetch_sub(&event->sleepers, 1);
    pthread_mutex_unlock(&event->lock);
}

static void run_tasks(thread_pool *pool, int thread) {
    int done = 0;
    for (int offset = 0; offset < pool->size; offset++) {
        worker *owner = &pool->workers[(thread + offset) % pool->size];
        for (int left = atomic_load(&owner->left); left > 0; left = atomic_load(&owner->left)) {
            if (atomic_compare_exchange_weak(&owner->left, &left, left - 1)) {
                pool->function(pool->job, owner->end - left, thread);
                done++;
            }
        }
    }
    if (done && atomic_fetch_sub(&pool->unfinished, done) == done) event_advance(&pool->jobs_ended);
}

static void *worker_main(void *argument) {
    worker *self = argument;
    thread_pool *pool = self->pool;
    for (;;) {
        unsigned seen = atomic_load(&pool->jobs_posted.value);
        if (atomic_load(&pool->stopping)) return NULL;
        run_tasks(pool, (int)(self - pool->workers));
        event_wait(&pool->jobs_posted, seen);
    }
}

void pool_run(thread_pool *pool, task_function *function, const void *job, int count) {
    if (count <= 1 || !pool || pool->size == 1) {
        for (int task = 0; task < count; task++) function(job, task, 0);
        return;
    }
    unsigned ended = atomic_load(&pool->jobs_ended.value);
    pool->function = function;
    pool->job = job;
    atomic_store(&pool->unfinished, count);
    for (int thread = 0, start = 0; thread < pool->size; thread++) {
        int end = (int)((long long)count * (thread + 1) / pool->size);
        pool->workers[thread].end = end;
        atomic_store(&pool->workers[thread].left, end - start);
        start = end;
    }
    event_advance(&pool->jobs_posted);
    run_tasks(pool, 0);
    event_wait(&pool->jobs_ended, ended);
}

thread_pool *pool_start(int size) {
    size_t bytes = sizeof(thread_pool) + (size_t)size * sizeof(worker);
    thread_pool *pool = aligned_alloc(CACHE_LINE_PAIR, bytes);
    if (!pool) return NULL;
    memset(pool, 0, bytes);
    event_count *events[] = {&pool->jobs_posted, &pool->jobs_ended};
    for (int i = 0; i < 2; i++) {
        pthread_mutex_init(&events[i]->lock, NULL);
        pthread_cond_init(&events[i]->changed, NULL);
    }
    pool->size = size;
    for (pool->started = 1; pool->started < size; pool->started++) {
        worker *next = &pool->workers[pool->started];
        next->pool = pool;
        if (pthread_create(&next->thread, NULL, worker_main, next) != 0) {
            pool_stop(pool);
            return NULL;
        }
    }
    return pool;
}

void pool_stop(thread_pool *pool) {
    if (!pool) return;
    atomic_store(&pool->stopping, true);
    event_advance(&pool->jobs_posted);
    for (int thread = 1; thread < pool->started; thread++)
        pthread_join(pool->workers[thread].thread, NULL);
    event_count *events[] = {&pool->jobs_posted, &pool->jobs_ended};
    for (int i = 0; i < 2; i++) {
        pthread_mutex_destroy(&events[i]->lock);
        pthread_cond_destroy(&events[i]->changed);
    }
    free(pool);
}
