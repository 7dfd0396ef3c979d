"""The parts of `chaos.py`. All of them write one history, and only `checker` judges it."""
