"""`knnlab run`: single jobs and sweeps."""
