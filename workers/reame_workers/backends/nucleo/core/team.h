/* The threads that share out a step's tasks. */
#ifndef NUCLEO_TEAM_H
#define NUCLEO_TEAM_H

typedef struct team team;

/* `thread` is below the team's size, and no two tasks run with the same one at once. */
typedef void task_function(const void *job, int task, int thread);

/* The caller counts as one of the `size`. NULL if memory or threads ran out. */
team *team_start(int size);

/* Runs tasks 0 to count - 1, and returns when all have ended. */
void team_run(team *crew, task_function *function, const void *job, int count);

void team_stop(team *crew);

#endif
