/* A pool of threads that run the tasks of one job at a time. */
#ifndef NUCLEO_THREAD_POOL_H
#define NUCLEO_THREAD_POOL_H

typedef struct thread_pool thread_pool;

/* `thread` is less than the pool's size. Tasks that run at the same time get different values. */
typedef void task_function(const void *job, int task, int thread);

/* The calling thread counts as one of `size`. Returns NULL if memory or threads ran out. */
thread_pool *pool_start(int size);

/* Runs tasks 0 to count - 1, and returns when all have ended. Without a pool, the caller runs them. */
void pool_run(thread_pool *pool, task_function *function, const void *job, int count);

void pool_stop(thread_pool *pool);

#endif
