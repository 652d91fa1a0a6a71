/* Each thread has a share of consecutive tasks, so that it reads one stream of weights, and then
 * takes from the others' shares. A job ends when its tasks have, and not when every thread has come
 * by: a thread that the host has not scheduled holds nobody up unless it is in the middle of a task.
 */
#include "team.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Covers the gaps within a step, which waking from sleep would add tens of microseconds to. Any
 * longer would only take time from the thread that is awaited, where vCPUs are shared. */
enum { SPIN_NS = 100 * 1000, CACHE_LINE_PAIR = 128 };

typedef struct {
    alignas(CACHE_LINE_PAIR) atomic_int left;
    int end;
    team *crew;
    pthread_t thread;
} member;

/* A number that threads wait on: first by spinning, then asleep. */
typedef struct {
    alignas(CACHE_LINE_PAIR) atomic_uint value;
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} beacon;

struct team {
    beacon jobs_posted, jobs_ended;
    alignas(CACHE_LINE_PAIR) atomic_int unfinished;
    /* These, and each share's end, are read only with a task in hand, and so never while written. */
    task_function *function;
    const void *job;
    atomic_bool stopping;
    int size, started;
    member members[];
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

static void beacon_advance(beacon *signal) {
    atomic_fetch_add(&signal->value, 1);
    if (atomic_load(&signal->sleepers)) {
        pthread_mutex_lock(&signal->lock);
        pthread_mutex_unlock(&signal->lock);
        pthread_cond_broadcast(&signal->changed);
    }
}

static void beacon_await(beacon *signal, unsigned seen) {
    for (long long until = now_ns() + SPIN_NS; now_ns() < until; relax())
        if (atomic_load(&signal->value) != seen) return;
    pthread_mutex_lock(&signal->lock);
    atomic_fetch_add(&signal->sleepers, 1);
    while (atomic_load(&signal->value) == seen) pthread_cond_wait(&signal->changed, &signal->lock);
    atomic_fetch_sub(&signal->sleepers, 1);
    pthread_mutex_unlock(&signal->lock);
}

static void work(team *crew, int thread) {
    int done = 0;
    for (int offset = 0; offset < crew->size; offset++) {
        member *owner = &crew->members[(thread + offset) % crew->size];
        for (int left = atomic_load(&owner->left); left > 0; left = atomic_load(&owner->left)) {
            if (atomic_compare_exchange_weak(&owner->left, &left, left - 1)) {
                crew->function(crew->job, owner->end - left, thread);
                done++;
            }
        }
    }
    if (done && atomic_fetch_sub(&crew->unfinished, done) == done) beacon_advance(&crew->jobs_ended);
}

static void *serve(void *argument) {
    member *self = argument;
    team *crew = self->crew;
    for (;;) {
        unsigned seen = atomic_load(&crew->jobs_posted.value);
        if (atomic_load(&crew->stopping)) return NULL;
        work(crew, (int)(self - crew->members));
        beacon_await(&crew->jobs_posted, seen);
    }
}

void team_run(team *crew, task_function *function, const void *job, int count) {
    if (count <= 1 || crew->size == 1) {
        for (int task = 0; task < count; task++) function(job, task, 0);
        return;
    }
    unsigned ended = atomic_load(&crew->jobs_ended.value);
    crew->function = function;
    crew->job = job;
    atomic_store(&crew->unfinished, count);
    for (int thread = 0, start = 0; thread < crew->size; thread++) {
        int end = (int)((long long)count * (thread + 1) / crew->size);
        crew->members[thread].end = end;
        atomic_store(&crew->members[thread].left, end - start);
        start = end;
    }
    beacon_advance(&crew->jobs_posted);
    work(crew, 0);
    beacon_await(&crew->jobs_ended, ended);
}

team *team_start(int size) {
    size_t bytes = sizeof(team) + (size_t)size * sizeof(member);
    team *crew = aligned_alloc(CACHE_LINE_PAIR, bytes);
    if (!crew) return NULL;
    memset(crew, 0, bytes);
    beacon *signals[] = {&crew->jobs_posted, &crew->jobs_ended};
    for (int i = 0; i < 2; i++) {
        pthread_mutex_init(&signals[i]->lock, NULL);
        pthread_cond_init(&signals[i]->changed, NULL);
    }
    crew->size = size;
    for (crew->started = 1; crew->started < size; crew->started++) {
        member *next = &crew->members[crew->started];
        next->crew = crew;
        if (pthread_create(&next->thread, NULL, serve, next) != 0) {
            team_stop(crew);
            return NULL;
        }
    }
    return crew;
}

void team_stop(team *crew) {
    if (!crew) return;
    atomic_store(&crew->stopping, true);
    beacon_advance(&crew->jobs_posted);
    for (int thread = 1; thread < crew->started; thread++)
        pthread_join(crew->members[thread].thread, NULL);
    beacon *signals[] = {&crew->jobs_posted, &crew->jobs_ended};
    for (int i = 0; i < 2; i++) {
        pthread_mutex_destroy(&signals[i]->lock);
        pthread_cond_destroy(&signals[i]->changed);
    }
    free(crew);
}
