"""The server: logins and the REST API, thin over `tradewind.service`."""
