"""From a schedule to batches: jobs, their size, prefetching, threads and back ends."""
