"""What is in the environment of every job. By these the supervisor also finds the processes that a job left behind."""

ADDRESS_VARIABLE = "TRADEWIND_SUPERVISOR"
TOKEN_VARIABLE = "TRADEWIND_PROCESS"  # the token that the job's requests carry
