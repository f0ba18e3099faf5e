"""BigQuery, through Google's client library."""
