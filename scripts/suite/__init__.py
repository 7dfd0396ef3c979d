"""The classic suite: Jay Kreps's 2014 benchmark of Kafka, and the pages that report on it."""
