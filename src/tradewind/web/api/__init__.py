"""The REST API. Each module has the routers `v1` and `v2`, and may have `root` for paths outside both."""
