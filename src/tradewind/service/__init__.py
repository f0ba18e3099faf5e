"""Each user operation, once. They work inside a transaction of the store, raise `UserError` and print nothing."""
