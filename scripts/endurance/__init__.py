"""The clients and loads of soak.py, power_loss.py and overload.py."""
