"""Pods as tasks. `cluster` and `manifests` serve the executor too, and so import nothing of `sdk`."""
