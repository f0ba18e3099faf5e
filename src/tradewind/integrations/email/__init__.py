"""Email over SMTP: sending it, and the tasks, notifier and alerts that do."""
