"""The parts of differential.py: a codec, a session that records replies, their comparison, and the cases."""
