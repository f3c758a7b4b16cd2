"""`koil stream`: the service's messages, taken from Kafka and answered there.

`clients` talks to the brokers, `timeline` puts partitions in one order, and `drivers`
has the loops of a learner and of a read-only scorer.
"""
