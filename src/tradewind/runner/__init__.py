"""Running one job: the supervisor, and the processes that it forks."""
