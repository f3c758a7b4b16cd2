"""Events that wait for labels: their clock, their ledger, and when each is learned."""
