"""Commands and files over SSH, through Paramiko."""
