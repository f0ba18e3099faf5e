"""The pages. A module with a `router` is mounted; its markup is in `web/templates`, its scripts in `web/static`."""
