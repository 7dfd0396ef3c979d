"""The parts of compare.py. A new row is a `Row` in a file under rows/, listed in rows/__init__.py."""
