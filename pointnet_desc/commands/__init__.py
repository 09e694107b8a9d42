"""One function a command: read the input, run the job, write the results."""
