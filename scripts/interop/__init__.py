"""Runs real Kafka clients against a broker, for `clients.py`.

Each client has a thin program under `drivers`, which obeys the commands of `driver`. What is asked of the
clients and what counts as right are written once, in `checks`.
"""
