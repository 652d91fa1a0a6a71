"""`reame batch`: a file of rows in, a file of answers out, and a ledger that survives a kill."""
