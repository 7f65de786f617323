"""`lstmtrt migrate`: a manifest or a folder -> tasks -> one process for each -> a summary."""
