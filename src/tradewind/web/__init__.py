"""The server: logins, the REST API and the pages, thin over `tradewind.service`."""
