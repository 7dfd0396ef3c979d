"""Writers that note what was acknowledged, and hold a node to it after each recovery.

Their clients live through the outages and retry, so a check also shows that no retry was stored twice. Each
run of a `job` goes on where the last one ended, and a `check` needs all jobs to have ended.
"""
